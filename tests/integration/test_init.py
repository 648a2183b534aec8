"""hutch-init as an orchestrator uses it: under a bare monitor, with no hutch."""

import contextlib
import re
import subprocess
import sys

import pytest

from harness.host import host
from harness.linux import Guest
from harness.monitor import BUILD, CHECKOUT, Monitor, wait_until

INIT = BUILD / "guest/hutch-init"


def test_init_refuses_to_run_on_a_host():
    done = subprocess.run([INIT], capture_output=True)
    assert done.returncode == 1 and b"only as PID 1" in done.stderr


def test_image_needs_a_disk():
    done = subprocess.run([INIT, "--image", "/dev/vda"], capture_output=True)
    assert done.returncode == 1 and b"go together" in done.stderr


@pytest.fixture(scope="module")
def guest():
    with Guest(monitor=Monitor("--boot-timer"), boot_args="strayword -- --boot-timer") as guest:
        yield guest


@pytest.mark.linux
class TestDefaultRoot:
    def test_boot_timer_is_written_and_nothing_is_complained_of(self, guest):
        assert "hutch-init:" not in guest.monitor.wait_for_console("Guest-boot-time")

    def test_usual_file_systems_are_mounted(self, guest):
        mounts = [line.split()[1:3] for line in guest.check("cat /proc/mounts").splitlines()]
        assert dict(mounts) == {"/": "overlay", "/dev": "devtmpfs", "/dev/pts": "devpts",
                                "/dev/shm": "tmpfs", "/proc": "proc", "/sys": "sysfs",
                                "/sys/fs/cgroup": "cgroup2"}
        assert guest.check("echo linked >/dev/stdout") == "linked"

    def test_root_is_writable_down_to_the_images_own_directories(self, guest):
        assert guest.check("echo new >>/etc/group && mv /var /v && ls /v && mv /v /var")
        assert guest.check("stat -c %a / /tmp; umask").split() == ["755", "1777", "0022"]

    def test_root_is_no_chroot_so_user_namespaces_work(self, guest):
        assert guest.check("unshare -r id -u") == "0"

    def test_loopback_is_up_and_is_the_only_way_out(self, guest):
        guest.check("ping -c 1 localhost && ping -c 1 $(hostname)")
        assert guest.check("hostname; ip route") == "hutch"

    def test_commands_start_with_a_plain_environment(self, guest):
        assert re.fullmatch("PATH=.*/bin.*\nHOME=/root", guest.check(["env"]))

    def test_orphans_are_reaped(self, guest):
        orphan = guest.check("sleep 1000 & echo $!")
        assert guest.check(f"awk '/PPid/ {{ print $2 }}' /proc/{orphan}/status") == "1"
        guest.check(f"kill {orphan}")
        wait_until(lambda: guest.run(f"[ -e /proc/{orphan} ]").status, "the zombie to go")

    def test_command_outlives_its_connection(self, guest):
        guest.check("mkfifo /tmp/go /tmp/done")
        guest.spawn("cat /tmp/go; head -c 1m /dev/zero && echo alive >/tmp/done").close()
        assert guest.check("echo >/tmp/go; cat /tmp/done") == "alive"

    def test_manuals_client_works(self, guest):
        manual = (CHECKOUT / "docs/agent.md").read_text()
        (client,) = re.findall("```python\n(.*?)```", manual, re.DOTALL)
        done = subprocess.run([sys.executable, "-c", client, guest.vsock_path, "sh", "-c",
                               "cat; echo out; echo err >&2; exit 3"], capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (3, b"out\n", b"err\n")

    def test_many_commands_run_at_once(self, guest):
        with contextlib.ExitStack() as stack:
            sessions = [stack.enter_context(guest.spawn(["cat"])) for _ in range(20)]
            for n, session in enumerate(sessions):
                assert session.communicate(b"%d" % n).text == str(n)


@pytest.mark.linux
def test_init_serves_an_orchestrators_own_root_and_shuts_it_down_cleanly(boot_linux, tmp_path):
    tree, image = tmp_path / "tree", tmp_path / "root.ext4"
    (tree / "dev").mkdir(parents=True)
    subprocess.run(["cp", INIT, "/bin/busybox", tree], check=True)
    host("/sbin/mke2fs", "-q", "-t", "ext4", "-d", tree, image, "16M")

    guest = boot_linux(root=dict(path_on_host=image, is_read_only=False), port=52,
                       boot_args="rootfstype=ext4 hostname=own init=/hutch-init -- --port 52")
    guest.check(["/busybox", "sh", "-c", "/busybox hostname >/kept"])
    with guest.spawn(["/busybox", "sh", "-c", "trap 'echo ended >>/kept; exit' TERM; "
                      "/busybox reboot; read line"]):
        assert guest.monitor.wait() == 0
    assert "panic" not in guest.monitor.console
    assert "needs_recovery" not in host("/sbin/dumpe2fs", "-h", image)
    assert host("/sbin/debugfs", "-R", "cat /kept", image) == "own\nended\n"
