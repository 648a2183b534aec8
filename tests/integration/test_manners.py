"""The manual pages, and completion in bash."""

import os
import re
import shlex
import subprocess

import pytest

from harness.hutch import plant
from harness.monitor import BUILD, CHECKOUT

pytestmark = pytest.mark.host

COMPLETE = r"""
    . /usr/share/bash-completion/bash_completion
    . "$0"
    compopt() { echo FILES; }
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*"
    COMP_POINT=${#COMP_LINE}
    _hutch "$1"
    echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize("program", ["hutch", "hutch-jailer", "hutch-lab", "hutch-vmm"])
def test_manual_page_is_well_formed_and_names_every_option(program):
    done = subprocess.run(["man", "--warnings", "--no-hyphenation", "--local-file",
                           BUILD / f"docs/{program}.1"], capture_output=True, text=True,
                          env=dict(PATH=os.defpath, MANWIDTH="200", LC_ALL="C.UTF-8"))
    assert done.stderr == "" and re.search(f"^NAME\n +{program} - ", done.stdout, re.M)
    usage = subprocess.check_output([BUILD / program, "--help"], text=True)
    options = set(re.findall(r"--[a-z-]+", usage)) - {"--help", "--version"}
    assert {option for option in options if option not in done.stdout} == set()


@pytest.mark.parametrize("line, offered", [
    ("sn", "snapshot snapshots"),
    ("snapshots ''", "describe ls merge rm"),
    ("fork --c", "--count"),
    ("exec b", "base box"),
    ("exec -w /src -i bo", "box"),
    ("exec box -- b", ""),
    ("rm base bo", "box"),
    ("create --snapshot ''", "ready"),
    ("create --name ''", ""),
    ("snapshots rm -f r", "ready"),
    ("disk describe ''", "FILES"),
])
def test_bash_completes(hutch, line, offered):
    for entry in ("sandboxes/base", "sandboxes/box", "snapshots/ready"):
        plant(hutch, entry)
    output = subprocess.check_output(
        ["bash", "-c", COMPLETE, CHECKOUT / "sandbox/completion.bash", hutch.program,
         *shlex.split(line)], env=hutch.env, text=True)
    assert output.strip() == offered
