"""Usage: mcp_sdk.py auto|legacy all|list SERVER...

Drives a server with the official MCP SDK, and prints what it saw as JSON. The first word is the
SDK's way of connecting, and the second says which tools to use.
"""

import json
import os
import sys

import anyio
from mcp import Client, StdioServerParameters


async def use_every_tool(call, seen):
    box = (await call("create"))["sandbox"]
    await call("write_file", sandbox=box, path="/job/answer", content="41\n")
    saved = (await call("snapshot", sandbox=box))["snapshot"]
    child = (await call("fork", sandbox=box))["sandbox"]
    seen["exec"] = await call("exec", sandbox=child, workdir="/job",
                              command="cat answer; echo 42 >answer; uname -s >&2; exit 7")

    async with anyio.create_task_group() as group:
        group.start_soon(lambda: call("exec", sandbox=box, command="echo $$ >/pid; sleep 1000"))
        await call("exec", sandbox=box, command="until [ -s /pid ]; do sleep 0.1; done")
        group.cancel_scope.cancel()
    seen["after_cancel"] = await call(
        "exec", sandbox=box, timeout_seconds=60,
        command="while [ -d /proc/$(cat /pid) ]; do sleep 0.1; done; echo gone")

    await call("remove", name=box)
    restored = (await call("create", snapshot=saved))["sandbox"]
    seen["answers"] = [(await call("read_file", sandbox=name, path="/job/answer"))["content"]
                       for name in (child, restored)]
    seen["removed"] = await call("exec", sandbox=box, command="true")
    seen["alive"] = [child, restored]


async def main(mode, tools, command, *args):
    server = StdioServerParameters(command=command, args=list(args), env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == ("error" in result.structured_content)
            return result.structured_content

        seen = dict(version=client.protocol_version,
                    tools=[tool.name for tool in (await client.list_tools()).tools])
        if tools == "all":
            await use_every_tool(call, seen)
        seen["list"] = await call("list")
    print(json.dumps(seen))


anyio.run(main, *sys.argv[1:])
