"""The readers of audit logs, on logs that are stored or that the tests write. Nothing boots."""

import contextlib
import fcntl
import json
import os
import shutil

import pytest

from harness.hutch import plant
from harness.liar import Keeper
from harness.monitor import CHECKOUT, DEADLINE_S

STORED = CHECKOUT / "tests/audits"
TIME = "2001-02-03T04:05:06.789012Z"


def line(event, **members):
    record = dict(version=1, time=TIME, source="host", event=event) | members
    return json.dumps(record, separators=(",", ":")) + "\n"


def plant_log(hutch, log_id, text=line("created")):
    path = hutch.home / "audits" / f"{log_id}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@contextlib.contextmanager
def writer_of(path):
    with path.open("a+", buffering=1) as file:
        fcntl.lockf(file, fcntl.LOCK_SH)
        yield file


def test_stored_log_of_version_1_is_read(hutch):
    shutil.copy(STORED / "version-1.jsonl", plant_log(hutch, "box@1"))
    assert hutch.check("audit", "--json", "box") + "\n" == (STORED / "version-1.jsonl").read_text()
    assert hutch.check("audit", "box") + "\n" == (STORED / "version-1.txt").read_text()


def test_log_of_a_later_version_is_refused(hutch):
    plant_log(hutch, "box@1", line("created", version=2))
    assert "a later release of hutch" in hutch.refusal("audit", "box")


def test_guest_text_cannot_pass_for_a_record_or_reach_the_terminal(hutch):
    text = "\x1b]0;x\x07\x9b\x7f\0\u202e\uefff\r\r\n2001-02-03 04:05:06.789 host  removed"
    plant_log(hutch, "box@1", line("output", source="guest", stream="stdout", text=text) +
              line("process", source="guest", argv=["a b", "", "x] uid=0", '"\\\n'], uid=7))
    assert hutch.check("audit", "box").splitlines() == [
        "2001-02-03 04:05:06.789 guest output       stdout",
        " " * 30 + r"| \x1b]0;x\x07\u009b\x7f\x00\u202e\xff\r",
        " " * 30 + "| 2001-02-03 04:05:06.789 host  removed",
        r'2001-02-03 04:05:06.789 guest process      ["a b" "" "x] uid=0" "\"\\\n"] uid=7']
    printed = hutch.check("audit", "--json", "box").splitlines()
    assert all(it.isascii() and it.isprintable() for it in printed)
    assert json.loads(printed[0])["text"] == text


def test_damage_is_shown_as_loss_and_costs_no_other_record(hutch):
    torn = line("output", text='{"version":1,"event":"forged"} and more')[:-8]
    plant_log(hutch, "box@1", torn + line("first") + "\0" * 99 + line("second") + "[]\n" + torn)
    assert [record["event"] for record in hutch.audit("box")] == [
        "loss", "first", "loss", "second", "loss", "loss"]
    assert hutch.check("audit", "box").count("1 records damaged") == 4


def test_follow_waits_for_the_rest_of_a_record_and_ends_with_the_last_writer(hutch):
    with contextlib.ExitStack() as writing:
        writer = writing.enter_context(writer_of(plant_log(hutch, "box@1")))
        writer.write(line("started")[:30])
        writer.flush()
        assert len(hutch.audit("box")) == 1
        with hutch.start("audit", "-f", "--json", "box", text=True) as follower:
            assert follower.stdout.readline() == line("created")
            writer.write(line("started")[30:])
            assert follower.stdout.readline() == line("started")
            writer.write(line("stopped"))
            writing.close()
            assert (follower.stdout.read(), follower.wait(DEADLINE_S)) == (line("stopped"), 0)


def test_name_means_its_sandbox_or_else_the_last_that_had_it(hutch):
    for log_id in ("box@1", "box@2", "box@3", "box-b@4"):
        plant_log(hutch, log_id, line("created", name=log_id))
    plant(hutch, "sandboxes/box", audit="box@2")
    assert hutch.audit("box")[0]["name"] == hutch.inspect("box")["audit"] == "box@2"
    hutch.check("rm", "box")
    assert [record["event"] for record in hutch.audit("box@2")] == ["created", "removed"]
    assert hutch.audit("box")[0]["name"] == "box@3"
    assert hutch.check("audits", "ls", "-q", "box").split() == ["box@1", "box@2", "box@3"]


def test_change_to_the_policy_of_a_stopped_sandbox_is_recorded(hutch):
    plant(hutch, "sandboxes/box")
    hutch.check("policy", "box", "--add", "a.test")
    hutch.refusal("policy", "box", "--remove", "b.test")
    hutch.check("policy", "box", "--clear")
    assert [record["allow"] for record in hutch.audit("box", "policy")] == [["a.test"], []]


@pytest.mark.parametrize("command", [["audit"], ["audits", "ls"], ["audits", "prune"]])
@pytest.mark.parametrize("name", ["bo", "../audits/box@1", ""])
def test_unknown_name_is_refused(hutch, command, name):
    log = plant_log(hutch, "box@1")
    assert "'hutch audits ls' lists them" in hutch.refusal(*command, name)
    assert log.exists()


def test_prune_spares_what_is_recent_or_in_use(hutch):
    assert (hutch.check("audits", "ls", "--json"), hutch.check("audits", "prune")) == ("[]", "")
    logs = {it: plant_log(hutch, it) for it in ("box@1", "box@2", "busy@1", "new@1")}
    plant(hutch, "sandboxes/box", audit="box@2")
    for log_id in ("box@1", "box@2", "busy@1"):
        os.utime(logs[log_id], (0, 86400))
    listed = json.loads(hutch.check("audits", "ls", "--json"))
    assert listed[1] == dict(id="box@2", name="box", bytes=len(line("created")), in_use=True,
                             written="1970-01-02T00:00:00Z", path=str(logs["box@2"]))
    assert hutch.check("audits", "ls").splitlines()[1].split()[::3] == ["box@1", "removed"]
    with writer_of(logs["busy@1"]):
        assert hutch.check("audits", "prune", "--older-than", "1d") == "box@1"
    assert b"kept box@2" in hutch("audits", "prune", "box").stderr
    assert hutch.check("audits", "prune").split() == ["busy@1", "new@1"]
    assert hutch.check("audits", "ls", "-q") == "box@2"


def test_keepers_warning_is_printed_though_a_hint_comes_first(hutch):
    class Hinting(Keeper):
        def serve(self, stream):
            stream.recv(100)
            stream.send(b'{"event": "hint", "text": "first"}')
            stream.send(b'{"error": "the log lacks 3 records"}')

    directory = plant(hutch, "sandboxes/box", audit="box@0")
    plant_log(hutch, "box@0")
    with Hinting(directory):
        assert hutch("audit", "box").stderr == b"hutch: the log lacks 3 records\n"
