"""A mounted repository under a developer's tools, and under a coding agent, as an ordinary user."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.egress import PUBLIC, own_internet
from harness.fuse import populate
from harness.monitor import DEADLINE_S
from harness.terminal import Terminal

pytestmark = pytest.mark.lab

AUTHOR = [f"--env=GIT_{role}_{field}=agent" for role in ("AUTHOR", "COMMITTER")
          for field in ("NAME", "EMAIL")]

# It is run from the mount, and writes through a shared mapping of a file there.
PROGRAM = """
#include "text.h"
int open(const char *, int, ...);
char *mmap(void *, long, int, int, int, long);
int main(void) { __builtin_memcpy(mmap(0, 6, 3, 1, open("mapped", 2), 0), TEXT, 6); }
"""


def git(repository, *arguments):
    return subprocess.check_output(["git", "-C", repository, *arguments], text=True)


@pytest.fixture(scope="module")
def repository():
    with tempfile.TemporaryDirectory(prefix="hutch-", dir="/tmp") as name:
        top = Path(name)
        populate(top, {"main.c": PROGRAM, "text.h": '#define TEXT "after."', "mapped": "before"})
        shutil.copy(Path(__file__).with_name("coding_agent.js"), top)
        git(top, "init", "--quiet")
        git(top, "add", ".")
        git(top, "-c", "user.name=me", "-c", "user.email=me", "commit", "--quiet", "-m", "Start")
        populate(top, {".env": "KEY=secret"})
        yield top


@pytest.fixture(scope="module")
def world():
    with own_internet() as it:
        yield it


@pytest.fixture(scope="module")
def box(module_hutch, module_debian, repository, world):
    module_hutch.check("create", "--name", "box", "--image", module_debian, "--cold", "-u", "1000",
                       "--mount", f"{repository}:/src", "-w", "/src", "--allow", PUBLIC, *AUTHOR)
    return module_hutch


def test_a_compile_a_shared_mapping_and_git_status(box, repository):
    assert box.sh("box", "gcc -o program main.c; ./program; git status --porcelain"
                  ).splitlines() == ["M mapped", "?? program"]
    assert (repository / "mapped").read_text() == "after."


def test_a_node_program_on_a_terminal_commits_while_it_streams(box, repository, world):
    api = world.listen(PUBLIC, 80)
    with Terminal() as terminal:
        agent = terminal.start(box.program, "exec", "-it", "-e", f"API=http://{PUBLIC}", "box",
                               "--", "node", "coding_agent.js", env=box.env)
        terminal.wait_for(b"uid 1000, terminal true> ")
        terminal.type(b"write-notes\r")
        with api.accept()[0] as stream:
            assert stream.recv(4096).startswith(b"GET /write-notes ")
            stream.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            # Each edit is on the host before the next one is sent.
            for path in "notes", "text.h":
                stream.sendall(f"data: {json.dumps(dict(path=path, text='new'))}\n\n".encode())
                terminal.wait_for(f"committed {path}".encode())
                assert git(repository, "show", f"HEAD:{path}") == "new"
        assert agent.wait(DEADLINE_S) == 0
    assert git(repository, "log", "--format=%an %s").splitlines() == [
        "agent Edit text.h", "agent Edit notes", "me Start"]
