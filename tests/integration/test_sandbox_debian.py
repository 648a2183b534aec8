"""A sandbox is a real Linux: Debian's own programs work in it, unchanged."""

import io
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

pytestmark = [pytest.mark.linux, pytest.mark.x86_64, pytest.mark.timeout(1200)]

PROJECT = {
    "squares.py": "def square(n):\n    return n * n\n",
    "test_squares.py": """import multiprocessing, unittest, squares
class Test(unittest.TestCase):
    def test_pool(self):
        with multiprocessing.Pool(2) as pool:
            self.assertEqual(pool.map(squares.square, range(4)), [0, 1, 4, 9])
""",
    "hello.c": 'int puts(const char *);\nint main(void) { puts("compiled"); }\n',
    "Makefile": "hello: hello.c\n",
}


@pytest.fixture(scope="module")
def base(module_hutch, module_debian):
    project = module_hutch.directory / "project"
    project.mkdir()
    for name, text in PROJECT.items():
        (project / name).write_text(text)
    module_hutch.check("create", "--name", "base", "--image", module_debian, "--memory", "1G")
    module_hutch.check("cp", project, "base:/src")
    return module_hutch


def test_python_project_is_prepared_once_then_forked_and_tested_from_a_snapshot(base):
    base.check("exec", "base", "--", "sh", "-c", "cd /src && python3 -m compileall -q .")
    children = base.check("fork", "base", "--count", "8").split()
    assert len(set(children)) == 8
    assert "squares.cpython" in base.sh(children[-1], "ls /src/__pycache__")
    base.check("rm", *children)
    base.check("snapshot", "base", "ready")
    done = base("run", "--snapshot", "ready", "-w", "/src", "--", "python3", "-m", "unittest")
    assert done.returncode == 0 and b"Ran 1 test" in done.stderr, done.stderr
    base.check("snapshots", "rm", "ready")


def test_it_has_the_file_systems_and_names_that_programs_expect(base):
    types = base.sh("base", "stat -fc %T /proc /sys /dev/pts /dev/shm /sys/fs/cgroup").split()
    assert types == ["proc", "sysfs", "devpts", "tmpfs", "cgroup2fs"]
    addresses = base.sh("base", "getent ahostsv4 $(hostname) localhost")
    assert re.findall(r"(\S+) +STREAM (\w+)", addresses) == [("127.0.1.1", "base"),
                                                             ("127.0.0.1", "localhost")]


def test_gcc_with_make_and_git_work(base):
    assert base.sh("base", """
        cd /src; make -s; ./hello
        git init -qb main; git add hello.c
        git -c user.name=test -c user.email=test@localhost commit -qm first
        git log --format=%s""") == "compiled\nfirst"


def test_dpkg_installs_a_package_and_runs_its_script(base):
    root = base.directory / "package"
    files = {
        "DEBIAN/control": "Package: greeter\nVersion: 1\nArchitecture: all\n"
                          "Maintainer: test <test@localhost>\nDescription: test\n",
        "DEBIAN/postinst": "#!/bin/sh\necho configured >/etc/greeting\n",
        "usr/bin/greeter": "#!/bin/sh\ncat /etc/greeting\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True, mode=0o755)
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    subprocess.check_call(["dpkg-deb", "-Znone", "--build", root], stdout=subprocess.DEVNULL)
    base.check("cp", root.with_suffix(".deb"), "base:/tmp")
    assert base.sh("base", "dpkg -i /tmp/package.deb >/dev/null; greeter") == "configured"


def start_daemon(hutch, program, ready):
    done = hutch("exec", "base", "sh", "-c", f"""
        {program} >/tmp/{program}.log 2>&1 &
        until grep -qs '{ready}' /tmp/{program}.log; do
            kill -0 $! || {{ tail /tmp/{program}.log; exit 1; }}
            sleep 1
        done""")
    assert done.returncode == 0, done.stdout.decode()


def test_docker_engine_runs_a_container(base):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(Path(shutil.which("busybox")).resolve(), "bin/busybox")
    # An emulated containerd can take longer to start than dockerd would wait for it.
    start_daemon(base, "containerd", "containerd successfully booted")
    start_daemon(base, "dockerd", "API listen on")
    assert "graphdriver(s)=overlay2" in base.sh("base", "cat /tmp/dockerd.log")
    base.check("exec", "-i", "base", "docker", "import", "-", "tiny", input=archive.getvalue())
    assert base.sh("base", """
        docker run --hostname inner tiny /bin/busybox sh -c \
            'hostname; echo $$; ping -qc1 172.17.0.1 >/dev/null && echo bridged'
    """) == "inner\n1\nbridged"
