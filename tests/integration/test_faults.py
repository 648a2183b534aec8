"""Faults lose nothing: see docs/faults.md. Most run a freestanding guest, on any KVM."""

import json
import os
import random
import re
import resource
from collections import Counter
from dataclasses import replace

import pytest

from harness.faults import Fault, Injector, Moment
from harness.hutch import plant
from harness.monitor import IN_LAB
from harness.scenarios import IMAGE_SCENARIOS, SCENARIOS
from harness.trials import names_cause, sample, world_of

# A trial with a guest takes seconds in the lab, so most of those are left to ./dev faults.
IS_LONG = "HUTCH_FAULT_TRIALS" in os.environ
# For each scenario and fault.
TRIALS = int(os.environ.get("HUTCH_FAULT_TRIALS", 1))
SEED = int(os.environ.get("HUTCH_FAULT_SEED", 1))

pytestmark = [pytest.mark.x86_64, pytest.mark.timeout(600 * TRIALS)]

ALL = SCENARIOS | IMAGE_SCENARIOS
KEEPER = "hutch-keeper+"


@pytest.fixture(scope="module")
def world():
    with world_of(has_guest=True, allocators=IS_LONG and not IN_LAB) as world:
        yield world


@pytest.fixture(scope="module")
def images():
    with world_of(has_guest=False, allocators=True) as world:
        yield world


def strike_some(world, name, faults, capsys):
    scenario, dice, codes = ALL[name], random.Random(f"{SEED} {name}"), Counter()
    for fault in faults:
        came, moments = 0, sample(dice, world.moments(scenario), fault)
        # A call that does not come again is no trial, so the next takes its place.
        for moment in moments:
            outcome = world.trial(scenario, moment)
            codes[outcome.code if outcome.came else "missed"] += 1
            if (came := came + outcome.came) == TRIALS:
                break
        assert came or (not moments and fault == Fault.FULL_DISK and name.startswith("rm")), fault
    if IS_LONG:
        with capsys.disabled():
            print(f"\n{name}: {codes.total()} trials, by exit code: {dict(codes)}")


@pytest.mark.kvm
@pytest.mark.parametrize("name", SCENARIOS if IS_LONG else ["fork"])
def test_fault_at_a_seeded_moment_loses_nothing(world, name, capsys):
    strike_some(world, name, Fault if IS_LONG else [Fault.FULL_DISK], capsys)


@pytest.mark.parametrize("name", IMAGE_SCENARIOS)
def test_fault_at_a_seeded_moment_loses_no_image(images, name, capsys):
    strike_some(images, name, Fault, capsys)


def strike_each(world, name, fault, thread, call, file="", victim=""):
    """Tries each place at which that call is made. Returns the errors of those that fail."""
    moments = [moment for moment in world.moments(ALL[name])
               if (moment.thread, moment.call) == (thread, call) and re.match(file, moment.file)]
    outcomes = [world.trial(ALL[name], replace(moment, victim=victim))
                for moment in sample(random.Random(0), moments, fault)]
    assert outcomes and all(outcome.came for outcome in outcomes)
    return "".join(outcome.errors for outcome in outcomes)


@pytest.mark.kvm
class TestFaultsThatWereFound:
    def test_removal_that_cannot_see_its_entry_does_not_claim_success(self, world):
        assert "cannot examine" in strike_each(world, "rm_of_a_snapshot", Fault.IO_ERROR, "hutch",
                                               "newfstatat", "old")

    def test_keeper_whose_lock_cannot_be_opened_is_not_taken_for_absent(self, world):
        assert "cannot reach the keeper" in strike_each(world, "rm", Fault.NO_DESCRIPTOR, "hutch",
                                                        "openat", "keeper.lock")

    @pytest.mark.parametrize("call", ["newfstatat", "pread64"])
    def test_recovery_that_cannot_read_a_layer_changes_none(self, world, call):
        assert strike_each(world, "start_after_a_cut_snapshot", Fault.IO_ERROR, KEEPER, call,
                           r".*\.layer")

    def test_link_that_is_left_in_the_jail_blocks_no_later_snapshot(self, world):
        strike_each(world, "snapshot", Fault.IO_ERROR, KEEPER, "unlinkat", r"new\.state")

    def test_layer_whose_name_cannot_be_synced_blocks_no_later_snapshot(self, world):
        assert strike_each(world, "snapshot", Fault.IO_ERROR, KEEPER, "fsync", "base")

    def test_record_that_cannot_be_written_leaves_no_draft(self, world):
        assert strike_each(world, "snapshot_that_merges", Fault.IO_ERROR, KEEPER, "renameat",
                           r"record\.json")

    def test_killed_jailer_leaves_no_monitor_beside_the_next(self, world):
        strike_each(world, "create", Fault.KILL, "hutch-jailer", "exit_group")

    def test_starter_that_is_short_of_descriptors_does_not_end_the_keeper(self, world):
        assert not strike_each(world, "snapshot_that_merges", Fault.NO_DESCRIPTOR, "hutch-starter+",
                               "pidfd_open")

    def test_monitor_that_is_killed_during_a_request_is_said_to_have_been(self, world):
        assert "monitor was killed by signal 9" in strike_each(world, "snapshot", Fault.KILL,
                                                               "fc_api", "clone")

    def test_device_node_that_cannot_be_opened_is_not_said_to_be_replaced(self, world):
        assert "Too many open files" in strike_each(
            world, "create_from_a_snapshot", Fault.NO_DESCRIPTOR, "hutch-jailer", "openat", "kvm")

    def test_file_server_that_is_killed_as_it_starts_is_said_to_have_been(self, world):
        assert "server was killed" in strike_each(world, "create_with_a_mount", Fault.KILL,
                                                  "hutch-files+", "unshare")

    def test_starter_that_is_killed_before_an_order_is_said_to_have_ended(self, world):
        assert "has ended" in strike_each(world, "create_from_a_snapshot", Fault.KILL, KEEPER,
                                          "linkat", r".*\.layer", victim="hutch-starter")

    def test_full_disk_that_fails_a_guests_write_is_named_and_loses_nothing(self, world):
        command = ["exec", "base", *world.guest.writing(2)]
        with world.set_for(SCENARIOS["snapshot"], allocators=False):
            moments = world.injector.rehearse(command)[1]
        first = next(moment for moment in moments
                     if moment.fault == Fault.FULL_DISK and moment.file.endswith(".layer"))
        with world.set_for(SCENARIOS["snapshot"], allocators=False):
            outcome = world.injector.strike(command, first)
        assert outcome.output.endswith("blk-write: 1") and names_cause(outcome.errors, first)
        world.write("base")
        world.check_entries()


def test_full_disk_in_an_import_is_named(images):
    assert strike_each(images, "import_of_a_directory", Fault.FULL_DISK, "mksquashfs", "write")


def test_import_ends_though_mksquashfs_waits_for_a_thread_that_it_could_not_start(images):
    images.moments(scenario := ALL["import_of_an_archive"])
    outcome = images.trial(scenario, Moment(Fault.NO_MEMORY, "mksquashfs", "clone3", 1))
    assert outcome.code == 125 and "stood still" in outcome.errors


def test_scratch_file_that_cannot_be_deleted_is_not_published(images):
    assert strike_each(images, "import_of_an_archive", Fault.IO_ERROR, "hutch-import", "unlink")


def test_importer_survives_libarchives_unchecked_allocations(images):
    assert strike_each(images, "import_of_an_archive", Fault.NO_MEMORY, "hutch-import", "calloc")


@pytest.mark.parametrize("name", ["import_of_an_archive"] + [
    pytest.param(name, marks=pytest.mark.kvm) for name in ("create_from_a_snapshot", "rm")
    if IS_LONG])
def test_each_low_limit_on_descriptors_is_named_and_loses_nothing(request, name):
    """The kernel's own refusals reach what the injector does not: KVM, and descriptors passed."""
    scenario, world = ALL[name], request.getfixturevalue("world" if name in SCENARIOS else "images")
    world.moments(scenario)
    with world.set_for(scenario, allocators=False) as command:
        pass
    # With fewer, the dynamic loader cannot start a program.
    for limit in range(4, 64):
        def lower_limit():
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))

        done = world.hutch(*command, preexec_fn=lower_limit)
        if done.returncode == 0:
            break
        assert done.returncode == 125, (limit, done.stderr)
        assert re.search(b"Too many open files|no descriptor|Error 24", done.stderr), limit
    assert done.returncode == 0 and limit > 4
    world.check(scenario, command, is_done=True)


def test_record_is_never_misread_or_miswritten_for_lack_of_memory(hutch):
    """Jansson by itself drops a character or a key, or blames the text."""
    labels = {"a key that makes the lexer's buffer grow": "and a value that does so again " * 3}
    spec = dict(labels=labels, allow=["old.example"])
    record = plant(hutch, "sandboxes/box", spec=spec) / "record.json"
    before, injector = record.read_text(), Injector(hutch)
    command = ["policy", "box", "--allow", "new.example", "--add", "more.example"]
    with injector.tracing(allocators=True):
        moments = injector.rehearse(command)[1]
        after = json.loads(record.read_text())
        for moment in filter(lambda moment: moment.fault == Fault.NO_MEMORY, moments):
            record.write_text(before)
            outcome = injector.strike(command, moment)
            assert outcome.came and (outcome.code == 0 or names_cause(outcome.errors, moment))
            assert json.loads(record.read_text()) == (json.loads(before) if outcome.code else after)
