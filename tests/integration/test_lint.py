"""A lint that passes must have looked at the files."""

import os
import subprocess

import pytest

from harness.monitor import CHECKOUT


@pytest.mark.host
def test_lint_fails_if_git_cannot_list_the_files(tmp_path):
    done = subprocess.run([CHECKOUT / "tools/lint"], capture_output=True, text=True,
                          env=os.environ | {"GIT_DIR": os.fspath(tmp_path)})
    assert done.returncode == 1 and "cannot list the files" in done.stderr
