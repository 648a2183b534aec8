"""hutch mcp, with the official Python SDK as its client."""

import json
import subprocess

import pytest

from harness.monitor import BUILD, CHECKOUT, DEADLINE_S, VENV_PYTHON

pytestmark = pytest.mark.host


def converse(hutch, mode, *server):
    return json.loads(subprocess.run(
        [VENV_PYTHON, CHECKOUT / "tests/clients/mcp_sdk.py", mode, *server], env=hutch.env,
        cwd=CHECKOUT, stdout=subprocess.PIPE, timeout=3 * DEADLINE_S, check=True).stdout)


@pytest.mark.parametrize("mode, version", [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_sdk_connects_by_handshake_or_by_discovery(hutch, mode, version):
    seen = converse(hutch, mode, "list", hutch.program, "mcp")
    assert (seen["version"], len(seen["tools"]), seen["list"]["sandboxes"]) == (version, 8, [])


def test_sdk_uses_every_tool_and_cancels_a_call(hutch):
    lab = [BUILD / "hutch-lab", "--"] if subprocess.check_output(CHECKOUT / "tools/why-lab") else []
    seen = converse(hutch, "auto", "all", *lab, hutch.program, "mcp")
    assert seen["exec"] == dict(exit_code=7, stdout="41\n", stderr="Linux\n")
    assert seen["after_cancel"]["stdout"] == "gone\n"
    assert seen["answers"] == ["42\n", "41\n"]
    assert "this server has no sandbox" in seen["removed"]["error"]
    assert [item["sandbox"] for item in seen["list"]["sandboxes"]] == seen["alive"]
    assert len(seen["list"]["snapshots"]) == 1
