"""A bare client of `hutch mcp`, which can also say what a proper one never would."""

import contextlib
import itertools
import json
import queue
import threading
from subprocess import PIPE

from harness.monitor import DEADLINE_S


class Client:
    def __init__(self, process):
        self.process = process
        self.ids = itertools.count(1)
        self.lines = queue.Queue()
        self.unclaimed = {}
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.lines.put(line)
        self.lines.put(b"the server has ended")

    def send(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def notify(self, method, **members):
        self.send(json.dumps(dict(jsonrpc="2.0", method=method, **members)).encode())

    def receive(self):
        return json.loads(self.lines.get(timeout=DEADLINE_S).decode())

    def response(self, id):
        while id not in self.unclaimed:
            message = self.receive()
            self.unclaimed[message["id"]] = message
        return self.unclaimed.pop(id)

    def ask(self, method, **params):
        self.notify(method, id=(id := next(self.ids)), params=params)
        return self.response(id)

    def begin(self, tool, **arguments):
        self.notify("tools/call", id=(id := next(self.ids)),
                    params=dict(name=tool, arguments=arguments))
        return id

    def cancel(self, id):
        self.notify("notifications/cancelled", params=dict(requestId=id))

    def outcome(self, id, is_error=False):
        result = self.response(id)["result"]
        assert result["isError"] == is_error, result
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        return result["structuredContent"]

    def call(self, tool, **arguments):
        return self.outcome(self.begin(tool, **arguments))

    def refusal(self, tool, **arguments):
        return self.outcome(self.begin(tool, **arguments), is_error=True)["error"]

    def sh(self, sandbox, command, **arguments):
        result = self.call("exec", sandbox=sandbox, command=command, **arguments)
        assert (result["exit_code"], result["stderr"]) == (0, ""), result
        return result["stdout"].strip()

    def hang_up(self):
        self.process.stdin.close()
        return self.process.wait(DEADLINE_S)


@contextlib.contextmanager
def serve(hutch, *options, **popen):
    with hutch.start("mcp", *options, stdin=PIPE, **popen) as process:
        client = Client(process)
        try:
            yield client
            if process.poll() is None:
                assert (client.hang_up(), process.stderr.read()) == (0, b"")
        finally:
            process.kill()
            client.reader.join()
