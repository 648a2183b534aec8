"""docs/api.md says what is so."""

import re
import subprocess

import pytest

from harness.monitor import CHECKOUT, VMM
from harness.walkthrough import run_walkthrough


@pytest.mark.linux
def test_curl_walkthrough_boots_linux():
    run_walkthrough("docs/api.md", "Boot Linux with curl")


def test_flags_are_those_of_the_help_text():
    def flags(text):
        return set(re.findall(r"--[a-z][a-z-]+", text))

    section = (CHECKOUT / "docs/api.md").read_text().partition("\n## Flags\n")[2]
    help_text = subprocess.check_output([VMM, "--help"], text=True)
    assert flags(section.partition("\n## ")[0]) == flags(help_text)
