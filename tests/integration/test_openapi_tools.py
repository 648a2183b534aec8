"""api/openapi.yaml, as judged by tools that we did not write."""

import os
import subprocess

import pytest

from harness.monitor import CHECKOUT, VENV_PYTHON

DOCUMENT = CHECKOUT / "api/openapi.yaml"

pytestmark = pytest.mark.host


def run(*arguments, **keywords):
    result = subprocess.run([VENV_PYTHON, *arguments], text=True, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, **keywords)
    assert result.returncode == 0, result.stdout
    return result.stdout


def test_document_is_valid():
    assert run("-m", "openapi_spec_validator", DOCUMENT) == f"{DOCUMENT}: OK\n"


@pytest.mark.hardware
@pytest.mark.skipif(not os.access("/dev/kvm", os.R_OK | os.W_OK), reason="needs /dev/kvm")
def test_schemathesis_finds_no_reply_outside_the_document_and_no_crash(tmp_path):
    # Hypothesis keeps a cache in the working directory.
    run(CHECKOUT / "tests/integration/generate_requests.py", DOCUMENT, cwd=tmp_path)
