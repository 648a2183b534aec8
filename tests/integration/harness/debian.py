"""An image of a real Debian root, which tools/build-debian-image makes before any lab starts.

It has Python with pip and venv, gcc, make, git, curl, Node.js with npm, and Docker with iptables.
"""

import shutil

import pytest

from harness.monitor import BUILD

IMAGE = BUILD / "debian-image"


def add_debian(hutch):
    """Gives a Hutch the image, and returns its name.

    The root is a symbolic link, as a copy would take the lab's time and RAM. So the user who runs
    hutch has to be able to reach the cache, and `become` must not come after this.
    """
    assert IMAGE.exists(), "./dev test makes the image, and so does tools/build-debian-image"
    entry = hutch.home / "images/debian"
    entry.mkdir(parents=True)
    shutil.copy(IMAGE / "record.json", entry)
    (entry / "root.img").symlink_to((IMAGE / "root.img").resolve())
    return entry.name


@pytest.fixture
def debian(hutch):
    return add_debian(hutch)


@pytest.fixture(scope="module")
def module_debian(module_hutch):
    return add_debian(module_hutch)
