"""The manual names only tests that exist."""

import re

from harness.monitor import CHECKOUT


def test_every_test_and_file_of_tests_that_the_manual_names_exists():
    sources = [*CHECKOUT.glob("tests/unit/test_*.c"), *CHECKOUT.glob("tests/integration/test_*.py")]
    defined = {name for path in sources
               for name in re.findall(r"^(?: *def |TEST\w*\()(test_\w+)", path.read_text(), re.M)}
    named = {name for page in CHECKOUT.glob("docs/*.md")
             for name in re.findall(r"[`/](test_\w+(?:\.py|\.c)?)`", page.read_text())}
    assert named and named - defined - {path.name for path in sources} == set()
