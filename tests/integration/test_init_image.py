"""hutch-init as a sandbox has it: from the initramfs, with a disk laid over an image."""

import shutil
import struct
import time

import pytest

from harness.agent import Frame, Limit
from harness.host import host
from harness.linux import Guest
from harness.monitor import BUILD, wait_until

pytestmark = pytest.mark.linux

PASSWD = "root:x:0:0::/root:/bin/sh\nann:x:1000:100::/home/ann:/bin/sh\n"
GROUP = "root:x:0:\nusers:x:100:\nstaff:x:50:bob,ann\nother:x:51:anna\n"
HOSTS = "10.0.0.1 mine # not localhost"
COMMANDS = "/sys/fs/cgroup/commands"
OWN_CGROUP = "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)"


def make_drives(directory):
    """Of the files in `tree`, and busybox."""
    shutil.copy("/bin/busybox", directory / "tree")
    host("mksquashfs", directory / "tree", directory / "image", "-quiet", "-no-progress",
         "-all-root", "-noI", "-noD", "-noF")
    host("/sbin/mke2fs", "-q", "-t", "ext4", "-m", "0", "-b", "4096", directory / "disk", "16M")


def boot(directory):
    return Guest(root=None, memory_mib=96, boot_source=dict(initrd_path=BUILD / "guest/initrd.img"),
                 drives=[dict(drive_id="image", path_on_host=directory / "image",
                              is_read_only=True),
                         dict(drive_id="disk", path_on_host=directory / "disk",
                              is_read_only=False)],
                 boot_args="-- --image /dev/vda --disk /dev/vdb")


def assignment(name, seconds=None):
    return struct.pack("<QI", seconds or int(time.time()), 0) + bytes(32) + name


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    """In its image, each directory that init needs is a link."""
    directory = tmp_path_factory.mktemp("linked")
    tree = directory / "tree"
    for path in ("bin", "usr/etc", "var/lib"):
        (tree / path).mkdir(parents=True)
    for name, target in {"etc": "usr/etc", "tmp": "/nowhere", "dev": "/bin", "proc": "proc",
                         "sys": "/busybox", "usr/etc/hostname": "/nowhere/name",
                         "bin/sh": "/busybox"}.items():
        (tree / name).symlink_to(target)
    for name, text in dict(passwd=PASSWD, group=GROUP, hosts=HOSTS).items():
        (tree / "usr/etc" / name).write_text(text)
    tree.chmod(0o755)
    make_drives(directory)
    with boot(directory) as guest:
        yield guest


def test_root_is_an_overlay_with_the_usual_mounts(guest):
    mounts = [line.split()[1:4] for line in guest.check("cat /proc/mounts").splitlines()]
    assert {path: kind for path, kind, _ in mounts} == {
        "/": "overlay", "/dev": "devtmpfs", "/dev/pts": "devpts", "/dev/shm": "tmpfs",
        "/proc": "proc", "/sys": "sysfs", "/sys/fs/cgroup": "cgroup2", "/var/lib/docker": "ext4"}
    assert all("discard" in options for _, kind, options in mounts if kind == "ext4")
    assert guest.check("stat -c %a / /tmp; readlink /etc").split() == ["755", "1777", "usr/etc"]
    assert "hutch-init:" not in guest.monitor.console


def test_container_engine_can_pivot_into_an_overlay_of_its_own(guest):
    guest.check("cd /var/lib/docker && mkdir -p low/old up work root && cp /busybox low")
    script = ("mount -t overlay -o lowerdir=low,upperdir=up,workdir=work overlay root && cd root "
              "&& pivot_root . old && echo /*")
    assert guest.check(["/busybox", "unshare", "-m", "sh", "-c", script],
                       cwd="/var/lib/docker") == "/busybox /old"
    assert {"cpu", "memory", "pids"} <= set(
        guest.check("rm -r /var/lib/docker/*; cat /sys/fs/cgroup/cgroup.subtree_control").split())


def test_assignment_names_the_guest_and_keeps_the_users_hosts(guest):
    assert guest.request(Frame.ASSIGN, assignment(b"first")).status == 0
    guest.check("echo 10.0.0.2 later >>/etc/hosts")
    assert guest.request(Frame.ASSIGN, assignment(b"second")).status == 0
    assert guest.check("hostname; cat /etc/hostname /etc/hosts").splitlines() == [
        "second", "second", HOSTS, "127.0.0.1\tlocalhost", "::1\tlocalhost", "10.0.0.2 later",
        "127.0.1.1\tsecond\t# set by hutch"]


def test_name_of_the_same_length_is_written_in_place_but_never_through_a_link(guest):
    def assign(name):
        assert guest.request(Frame.ASSIGN, assignment(name)).status == 0
        assert guest.check("cat /etc/hostname") == name.decode()
        return guest.check("stat -Lc %i /etc/hostname")

    assert assign(b"one") == assign(b"two")
    guest.check("ln /etc/hostname /hard")
    assign(b"six")
    guest.check("ln -sf /hard /etc/hostname")
    assign(b"ten")
    assert guest.check("cat /hard; rm /hard") == "two"


def test_assignment_sets_the_clock(guest):
    for seconds in (1 << 32, int(time.time())):
        assert guest.request(Frame.ASSIGN, assignment(b"name", seconds)).status == 0
        assert 0 <= int(guest.check("date +%s")) - seconds < 600


def test_shell_needs_nothing_of_the_image_after_a_preload(guest):
    def reads_of_the_image():
        return int(guest.check("read reads rest </sys/block/vda/stat; echo $reads"))

    guest.check("echo 1 >/proc/sys/vm/drop_caches")
    before = reads_of_the_image()
    assert guest.request(Frame.PRELOAD).status == 0
    preloaded = reads_of_the_image()
    guest.check("md5sum /bin/sh /etc/passwd")
    assert before < preloaded == reads_of_the_image()


@pytest.mark.parametrize("name", [b"", b"x" * 65, b"two\nlines", b"a\0b"])
def test_bad_name_is_refused(guest, name):
    assert "refuses ASSIGN" in guest.request(Frame.ASSIGN, assignment(name)).failure


@pytest.mark.parametrize("user, expected", {
    "ann": "1000 100 50 /home/ann",
    "1000": "1000 100 50 /home/ann",
    "ann:other": "1000 51 /home/ann",
    "77": "77 0 /",
    "77:88": "77 88 /",
}.items())
def test_user_is_looked_up_as_docker_does(guest, user, expected):
    script = "echo $(id -u) $(id -G) $HOME >/dev/stdout"
    assert guest.check(script, user=user) == expected


def test_user_owns_the_terminal_and_may_be_given_another_home(guest):
    result = guest.run("echo $(stat -c %U $(tty)) $HOME", user="ann", env={"HOME": "/x"},
                       terminal=(24, 80, 7))
    assert result.screen == b"ann /x\r\n"


def wait_for_cgroups_to_go(guest):
    wait_until(lambda: guest.check(f"set {COMMANDS}/*/; echo $#") == "1",
               "every cgroup to go but that of the command that looks")


def test_kill_reaches_descendants_that_left_the_session(guest):
    script = "trap '' TERM; (setsid sh -c 'echo $$; exec sleep 1000' &); sleep 1000"
    with guest.spawn(script) as session:
        session.wait_for(b"\n")
        session.send(Frame.KILL)
        result = session.wait()
    assert (result.status, result.out_of_memory) == (137, False)
    wait_until(lambda: guest.run(f"[ -e /proc/{result.text} ]").status, "the descendant to go")


def test_cgroup_lasts_as_long_as_its_last_process(guest):
    pid = guest.check(f"mkdir {OWN_CGROUP}/own; sleep 1000 & echo $!")
    guest.check(f"grep /commands/ /proc/{pid}/cgroup && kill {pid}")
    wait_for_cgroups_to_go(guest)


def test_memory_limit_is_named_even_if_only_a_child_was_killed(guest):
    with guest.spawn(["/busybox", "cat"], watch_limits=True) as bystander:
        result = guest.run(f"dd if=/dev/zero of=/dev/null bs=$(cat {COMMANDS}/memory.max) count=1; "
                           "echo $?", watch_limits=True)
        assert (result.status, result.text, result.limits) == (0, "137", Limit.MEMORY)
        assert bystander.communicate().limits == 0


def test_limits_leave_room_for_the_agent_and_for_the_next_command(guest):
    own, shared, system, allowed, memory_kib = map(int, guest.check(
        f"cat {OWN_CGROUP}/pids.max {COMMANDS}/pids.max /proc/sys/kernel/threads-max "
        f"{COMMANDS}/memory.max; awk '/MemTotal/ {{ print $2 }}' /proc/meminfo").split())
    assert own + 50 < shared < system - 50
    assert memory_kib // 2 < allowed >> 10 < memory_kib - 4096


@pytest.mark.parametrize("cgroup", [OWN_CGROUP, COMMANDS], ids=["own", "shared"])
def test_fork_bomb_is_named_and_can_be_killed(guest, cgroup):
    """The limit is lowered, as hundreds of forks are slow in the lab."""
    shared = guest.check(f"cat {COMMANDS}/pids.max")
    script = (f"echo 12 >{cgroup}/pids.max; bomb() {{ bomb | bomb & read line <&3; }}; "
              "exec 3<&0; bomb")
    with guest.spawn(script, watch_limits=True) as session:
        session.wait_for(b"can't fork")
        assert guest.check("echo served") == "served"
        session.send(Frame.KILL)
        result = session.wait()
    guest.check(f"echo {shared} >{COMMANDS}/pids.max")
    assert (result.status, result.limits) == (137, Limit.PROCESSES)
    wait_for_cgroups_to_go(guest)


def test_bare_images_disk_survives_a_crash_a_shutdown_and_being_full(tmp_path):
    def shell(guest, script, **options):
        return guest.run(["/busybox", "sh", "-c", script], **options)

    def needs_recovery():
        return "needs_recovery" in host("/sbin/dumpe2fs", "-h", tmp_path / "disk")

    (tmp_path / "tree").mkdir()
    make_drives(tmp_path)
    with boot(tmp_path) as guest:
        assert shell(guest, "echo kept >/tmp/file && sync /tmp/file").status == 0
    assert needs_recovery()

    with boot(tmp_path) as guest:
        assert guest.request(Frame.ASSIGN, assignment(b"before")).status == 0
        assert shell(guest, "cat /tmp/file /etc/hostname").text == "kept\nbefore"
        result = shell(guest, "cat /dev/zero >/full; sync; cat /dev/zero >>/full",
                       watch_limits=True)
        assert (result.status, result.limits) == (1, Limit.DISK)
        assert shell(guest, "true", watch_limits=True).limits == 0
        with guest.spawn(["/busybox", "sh", "-c", "exec 3>>/full; trap '' TERM; echo ready; "
                          "read line"]) as stubborn:
            stubborn.wait_for(b"ready")
            assert guest.request(Frame.SHUT_DOWN).status == 0
            assert stubborn.wait().status == 137
        assert guest.monitor.wait() == 0
    assert not needs_recovery()
    host("/sbin/e2fsck", "-fn", tmp_path / "disk")

    with boot(tmp_path) as guest:
        assert guest.request(Frame.ASSIGN, assignment(b"after")).status == 0
        assert shell(guest, "rm /full && echo room >/new && hostname").text == "after"
