"""hutch as a user gets it: from a fresh clone, by `meson install`, and from the Debian package."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.monitor import BUILD, CHECKOUT

pytestmark = [pytest.mark.host, pytest.mark.timeout(1200)]

GUEST_COMMAND = ["sh", "-c", "uname -s; exit 7"]
PROGRAMS = ["hutch", "hutch-jailer", "hutch-lab", "hutch-vmm"]
NOBODY = 65534


def output_of(*command, **options):
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, **options)


def assert_ran_the_guest_command(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert (result.returncode, result.stdout) == (7, "Linux\n"), result.stderr


@pytest.fixture
def top():
    """Unlike tmp_path, it is open to other users."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


def run_installed(top, prefix):
    """As an ordinary user with a supplementary group, in the installed lab, on a bare PATH."""
    home = top / "home"
    home.mkdir()
    user = {}
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        user = dict(user=NOBODY, group=NOBODY, extra_groups=[NOBODY - 1])
    hide_checkout = '[ ! -d "$0" ] || mount -t tmpfs hidden "$0" && touch made && exec "$@"'

    assert sorted(path.name for path in (prefix / "bin").iterdir()) == PROGRAMS
    assert_ran_the_guest_command(
        [prefix / "bin/hutch-lab", "sh", "-c", hide_checkout, CHECKOUT, "hutch", "run", "--",
         *GUEST_COMMAND],
        stdin=subprocess.DEVNULL, cwd=home, env=dict(PATH=os.defpath, HOME=home), **user)
    assert (home / "made").stat().st_uid == home.stat().st_uid


def test_fresh_clone_runs_a_command_and_its_installation_outlives_it(top):
    clone = top / "a clone"
    output_of("git", "clone", "--quiet", "--depth=1", CHECKOUT.as_uri(), clone)

    with tempfile.TemporaryFile() as unasked_input:
        unasked_input.write(b"not for the command")
        unasked_input.seek(0)
        assert_ran_the_guest_command([clone / "dev", "run", "--", *GUEST_COMMAND], cwd="/",
                                     stdin=unasked_input)
        assert unasked_input.read() == b"not for the command"
    assert output_of("git", "status", "--porcelain", cwd=clone) == ""

    output_of("meson", "install", "-C", clone / "build", "--destdir", top / "root", umask=0o022)
    shutil.rmtree(clone)
    run_installed(top, top / "root/usr/local")


def test_package_installs_runs_and_leaves_nothing_when_removed(top):
    package = output_of(CHECKOUT / "tools/build-package", BUILD, top).strip()
    # Its dependencies are judged against this host, as the root that it goes into has nothing.
    assert "Inst hutch" in output_of("apt-get", "--simulate", "--reinstall", "install", package)

    root = top / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={root}", f"--log={top}/log", "--force-depends,not-root,bad-path"]
    output_of(*dpkg, "--install", package, umask=0o022)
    run_installed(top, root / "usr")

    output_of(*dpkg, "--purge", "hutch")
    assert not (root / "usr").exists()
