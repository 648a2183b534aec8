"""The store itself: its locks, its listings, and its format."""

import contextlib
import fcntl
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.hutch import plant
from harness.monitor import CHECKOUT, DEADLINE_S, wait_until

STORES = CHECKOUT / "tests/stores"


def test_empty_listings(hutch):
    for command in (["ls"], ["snapshots", "ls"]):
        assert json.loads(hutch.check(*command, "--json")) == []
        assert hutch.check(*command, "-q") == ""
        assert hutch.check(*command).startswith("NAME  ")


def test_sandbox_with_no_keeper_is_stopped_whatever_its_record_says(hutch):
    plant(hutch, "sandboxes/box", state="running", monitor_pid=os.getpid())
    facts = hutch.inspect("box")
    assert (facts["state"], facts["monitor_pid"]) == ("stopped", None)
    assert "the host went down" in hutch.refusal("pause", "box")
    hutch.check("stop", "box")


def test_names_are_listed_in_the_order_of_their_numbers(hutch):
    for name in ("box-10", "box-9", "a"):
        plant(hutch, f"sandboxes/{name}")
    assert hutch.check("ls", "-q").split() == ["a", "box-9", "box-10"]


@pytest.mark.parametrize("record, cause", [
    ('{"version": 1, "spe', "record.json is damaged"),
    ("[]", "has no version"),
    ('{"version": 2}', "a later release of hutch"),
])
def test_unreadable_record_is_listed_and_refused_and_can_be_removed(hutch, record, cause):
    plant(hutch, "sandboxes/good")
    (plant(hutch, "sandboxes/bad") / "record.json").write_text(record)
    bad, good = json.loads(hutch.check("ls", "--json"))
    assert cause in bad["error"] and good["state"] == "stopped"
    assert cause in hutch.check("ls") and cause in hutch.refusal("exec", "bad", "true")
    hutch.check("rm", "bad")
    assert hutch.states() == {"good": "stopped"}


def test_removal_follows_no_link_that_a_monitor_has_planted(hutch):
    outside = hutch.directory / "outside"
    outside.mkdir()
    (outside / "file").touch()
    (plant(hutch, "sandboxes/box") / "jail").symlink_to(outside)
    hutch.check("rm", "box")
    assert (outside / "file").exists() and not hutch.litter()


def test_removed_entry_stays_whole_for_whoever_has_it_open(hutch):
    reader = os.open(plant(hutch, "snapshots/old"), os.O_RDONLY)
    fcntl.flock(reader, fcntl.LOCK_SH)
    hutch.check("snapshots", "rm", "old")
    assert hutch.check("snapshots", "ls", "-q") == "" and os.listdir(reader) == ["record.json"]
    os.close(reader)

    plant(hutch, "snapshots/next")
    hutch.check("snapshots", "rm", "next")
    assert not hutch.litter()


@contextlib.contextmanager
def held_up(hutch, directory, *command):
    """Runs the body while the command waits for the lock on a directory."""
    fd = os.open(directory, os.O_RDONLY)
    fcntl.flock(fd, fcntl.LOCK_EX)
    with hutch.start(*command, text=True) as process:
        waiter = re.compile(rf"-> FLOCK .* {process.pid} ")
        wait_until(lambda: waiter.search(Path("/proc/locks").read_text()), "the command to wait")
        yield process
        os.close(fd)
        process.said = process.communicate(timeout=DEADLINE_S)[1]


def test_reader_that_finds_its_entry_removed_deletes_it(hutch):
    box = plant(hutch, "sandboxes/box")
    with held_up(hutch, box, "inspect", "box") as inspect:
        (hutch.home / "tmp").mkdir()
        box.rename(hutch.home / "tmp/0123456789abcdef")
    assert "no sandbox 'box'" in inspect.said and not hutch.litter()


def test_merge_spares_a_snapshot_that_has_taken_the_name_meanwhile(hutch):
    old = plant(hutch, "snapshots/ready", sandbox="old")
    for file in ("root.img", "disk.img", "state", "memory"):
        (old / file).touch()
    with held_up(hutch, old.parent, "snapshots", "merge", "ready") as merge:
        old.rename(hutch.home / "tmp/0123456789abcdef")
        plant(hutch, "snapshots/ready", sandbox="new")
    assert "removed or replaced meanwhile" in merge.said
    assert json.loads(hutch.check("snapshots", "describe", "ready"))["sandbox"] == "new"


@pytest.mark.parametrize("is_removed", [False, True])
def test_sandbox_that_ends_while_it_is_listed_is_not_said_to_have_been_killed(hutch, is_removed):
    box = plant(hutch, "sandboxes/box", state="stopped", stop_reason="it was asked to")
    record = box / "record.json"
    last = record.rename(box / "last")
    os.mkfifo(record)
    with hutch.start("ls", "--json") as ls:
        with record.open("w") as earlier:
            json.dump(dict(version=1, state="running", spec={}), earlier)
            last.rename(record)
            if is_removed:
                hutch.check("rm", "box")
        listed = json.loads(ls.communicate(timeout=DEADLINE_S)[0])
    assert [item["stop_reason"] for item in listed] == ([] if is_removed else ["it was asked to"])


def test_sandbox_whose_creation_was_cut_short_is_not_started(hutch):
    plant(hutch, "sandboxes/box", state="starting")
    assert "'hutch rm box', and create it again" in hutch.refusal("start", "box")


def test_commands_that_change_a_stopped_sandbox_at_once_take_turns(hutch):
    plant(hutch, "sandboxes/box")
    hosts = [f"host-{number}.example" for number in range(12)]
    with ThreadPoolExecutor(len(hosts)) as pool:
        list(pool.map(lambda host: hutch.check("policy", "box", "--add", host), hosts))
    assert {rule.split(":")[0] for rule in hutch.check("policy", "box").split()} == set(hosts)


def test_commands_that_race_over_the_same_names_remove_each_once(hutch):
    names = [f"box-{number}" for number in range(100)]
    for name in names:
        plant(hutch, f"sandboxes/{name}")
    commands = [["rm", "-f", *names], ["ls", "--json"], ["rm", "-f", *reversed(names)]] * 3
    with ThreadPoolExecutor(len(commands)) as pool:
        outputs = list(pool.map(lambda command: hutch.check(*command), commands))
    assert not any("error" in item for output in outputs[1::3] for item in json.loads(output))
    assert not hutch.litter()


@pytest.mark.linux
@pytest.mark.parametrize("store", sorted(STORES.glob("*.tar.gz")), ids=lambda path: path.name)
def test_store_of_every_release_opens_whole(hutch, store):
    def read(name, file):
        hutch.check("cp", f"{name}:/{file}", hutch.directory / file)
        return (hutch.directory / file).read_text()

    hutch.home.mkdir(parents=True, exist_ok=True)
    subprocess.check_call(["tar", "--no-same-owner", "-xf", store], cwd=hutch.home)
    assert hutch.check("image", "ls", "-q") == "tiny"
    facts = hutch.inspect("box")
    assert (facts["labels"], facts["env"], facts["layers"]) == ({"kept": "yes"}, ["KEPT=yes"], 2)

    hutch.check("start", "box")
    assert [read("box", file) for file in ("from-image", "first", "second")] == [
        "image\n", "first\n", "second\n"]
    assert sorted(hutch.check("diff", "box").splitlines()) == ["A /first", "A /second"]
    assert [record["bytes"] for record in hutch.audit("box", "copied")][-3:] == [6, 6, 7]
    hutch.check("create", "--name", "heir", "--snapshot", "early", "--cold")
    assert read("heir", "first") == "first\n"
    assert "No such file" in hutch.refusal("cp", "heir:/second", hutch.directory)
