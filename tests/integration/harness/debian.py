"""An image of a real Debian root, which tools/build-debian-image makes before any lab starts.

It has Python with pip and venv, gcc, make, git, curl, Node.js with npm, and Docker with iptables.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.monitor import BUILD

IMAGE = BUILD / "debian-image"


def add_debian(hutch, image=IMAGE):
    """Gives a Hutch the image, and returns its name.

    The root is a symbolic link, as a copy would take the lab's time and RAM. So the user who runs
    hutch has to be able to reach the image.
    """
    assert IMAGE.exists(), "./dev test makes the image, and so does tools/build-debian-image"
    entry = hutch.home / "images/debian"
    entry.mkdir(parents=True)
    shutil.copy(IMAGE / "record.json", entry)
    (entry / "root.img").symlink_to((image / "root.img").resolve())
    return entry.name


@pytest.fixture
def debian(hutch):
    return add_debian(hutch)


@pytest.fixture(scope="module")
def module_debian(module_hutch):
    return add_debian(module_hutch)


@pytest.fixture(scope="module")
def open_debian_image():
    """For `add_debian`, in the lab: the image, where any user can reach it."""
    with tempfile.TemporaryDirectory(prefix="hutch-", dir="/tmp") as directory:
        subprocess.run(["mount", "--bind", IMAGE, directory], check=True)
        yield Path(directory)
        subprocess.run(["umount", "--lazy", directory], check=True)
