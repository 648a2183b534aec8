"""
Runs the examples of a page in docs/, so that they stay true.

In a section's `console` blocks, a line that starts with "$ " is a command, which goes on over any
lines indented by four spaces. The rest, up to the next command, is what it prints, with "..." for
any text. All the commands run in one shell, from the top of the checkout, and each must succeed.
"""

import contextlib
import os
import re
import signal
import subprocess
import tempfile

from harness.monitor import BUILD, CHECKOUT, DEADLINE_S

SEPARATOR = "\x1e"


def read_steps(page, heading):
    """Each command under the second-level heading, or else of the page, with what it prints."""
    section = (CHECKOUT / page).read_text()
    if heading:
        section = section.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    transcript = "".join(re.findall(r"^```console\n(.*?)^```$", section, re.M | re.S))
    steps = re.findall(r"^\$ (.*\n(?:    .*\n)*)((?:(?!\$ ).*\n)*)", transcript, re.M)
    assert steps, f"{page} has no commands under {heading!r}"
    return steps


def run_script(script, timeout):
    """Returns the exit code and the output. Whatever the script leaves running is killed."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, tempfile.TemporaryFile() as output:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script], cwd=CHECKOUT, start_new_session=True,
            env=os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}", "TMPDIR": scratch},
            stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                shell.wait(timeout)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        code = shell.wait()
        output.seek(0)
        return code, output.read().decode(errors="replace").replace("\r\n", "\n")


def run_walkthrough(page, heading=None, timeout=DEADLINE_S):
    steps = read_steps(page, heading)
    code, output = run_script(f"printf '{SEPARATOR}'\n".join(step[0] for step in steps), timeout)
    outputs = output.split(SEPARATOR)
    assert code == 0, f"exit code {code} from: {steps[len(outputs) - 1][0]}{outputs[-1]}"
    for (command, expected), actual in zip(steps, outputs, strict=True):
        pattern = ".*".join(map(re.escape, expected.strip().split("...")))
        assert re.fullmatch(pattern, actual.strip(), re.S), f"$ {command}printed:\n{actual}"
