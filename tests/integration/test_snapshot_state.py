"""The state file: what is refused, what may be overridden, and that old ones still load."""

import gzip
import random
import struct
import subprocess
import zlib

import pytest

from harness.agent import dial
from harness.arch import ARCH, ELF_MACHINES, MIB, OTHER_ARCH, address_of
from harness.bare import SCRATCH, BareGuest, pattern
from harness.monitor import CHECKOUT, VMM
from harness.snapshot import Records, Snapshot, StateFile

pytestmark = pytest.mark.kvm

RELEASED = CHECKOUT / "tests/snapshots"
CURRENT_VERSION = 2

# Paths through the records of the first device, which is a drive.
TRANSPORT, COMMON = (StateFile.VIRTIO, 1), (StateFile.VIRTIO, 2)
QUEUE = (*COMMON, 4)

MSR_EFER, EFER_SVME = 0xc0000080, 1 << 12
SREGS_EFER = 33  # among the 64-bit words of a struct kvm_sregs


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved")
    disk = directory / "disk"
    disk.write_bytes(pattern(4096, 1))
    with BareGuest() as guest:
        guest.put("/machine-config", {"vcpu_count": 2, "mem_size_mib": 32})
        guest.put("/drives/d", {"drive_id": "d", "path_on_host": disk, "is_root_device": False})
        guest.put("/vsock", {"guest_cid": 3, "uds_path": "vsock"})
        assert guest.boot().run("blk-read", 0, 0, SCRATCH, 512) == [0]
        return Snapshot.named(directory, "a").take(guest)


@pytest.fixture
def changed(saved, tmp_path):
    """The same snapshot, with a state file that the test is to write."""
    return Snapshot(tmp_path / "state", saved.memory)


def describe(path):
    return subprocess.run([VMM, "--describe-snapshot", path], capture_output=True, text=True)


def test_flags_print_the_format_version(saved):
    version = f"v{CURRENT_VERSION}.0.0\n"
    assert subprocess.check_output([VMM, "--snapshot-version"], text=True) == version
    assert describe(saved.state).stdout == version


def flip(data, offset):
    return data[:offset] + bytes([data[offset] ^ 0x40]) + data[offset:][1:]


@pytest.mark.parametrize("spoil, cause", [
    (lambda data: b"", "empty"),
    (lambda data: data[:5], "truncated"),
    (lambda data: data[:-1], "truncated"),
    (lambda data: data + b"\0", "damaged"),
    (lambda data: flip(data, 0), "not a hutch state file"),
    (lambda data: flip(data, 8), "checksum"),
    (lambda data: flip(data, 23), "damaged"),
    (lambda data: flip(data, len(data) // 2), "checksum"),
    (lambda data: flip(data, -1), "checksum"),
    (lambda data: b"\0" + struct.pack("<Q", 0x0710198486640000) + data, "Firecracker"),
])
def test_file_that_is_damaged_or_not_ours_is_refused_by_name(saved, changed, monitor, spoil, cause):
    changed.state.write_bytes(spoil(saved.state.read_bytes()))
    assert cause in changed.refusal(monitor)
    described = describe(changed.state)
    assert described.returncode == 1 and cause in described.stderr


@pytest.mark.parametrize("field, value, cause", [
    ("version", CURRENT_VERSION + 1, "is newer"),
    ("architecture", ELF_MACHINES[OTHER_ARCH], OTHER_ARCH),
    ("architecture", 243, "unknown architecture"),
])
def test_file_of_another_release_or_architecture_is_refused(saved, changed, monitor, field, value,
                                                            cause):
    state = StateFile(saved.state)
    setattr(state, field, value)
    state.write(changed.state)
    assert cause in changed.refusal(monitor)
    assert describe(changed.state).stdout == f"v{state.version}.0.0\n"


@pytest.mark.parametrize("tags, value, cause", [
    ((StateFile.MACHINE, 1), 33, "vcpu_count"),
    ((StateFile.MACHINE, 1), 1, {"aarch64": "record", "x86_64": "follow the last vCPU"}[ARCH]),
    ((StateFile.MACHINE, 1), 3, "vCPU 2"),
    ((StateFile.MACHINE, 2), 2**44 + 32, "mem_size_mib"),
    ((StateFile.DRIVE, 1), b"", "has no id"),
    ((StateFile.DRIVE, 1), b"d\xff", "not UTF-8"),
    ((StateFile.DRIVE, 7), 2, "engine"),
    ((StateFile.DRIVE, 2), b"/no/disk", "/no/disk"),
    ((*TRANSPORT, 1), 0x4, "status"),
    ((*COMMON, 1), 2**64 - 1, "features"),
    ((*QUEUE, 1), 512, "queue 0: its size"),
    ((*QUEUE, 4), address_of(32 * MIB - 4), "queue 0: it is not in RAM"),
    ((*QUEUE, 5), 0, "queue 0: it has never run"),
    ((*QUEUE, 6), 9, "in flight"),
])
def test_valid_checksum_excuses_no_impossible_state(saved, changed, monitor, tags, value, cause):
    state = StateFile(saved.state)
    state.records.set(tags, value)
    state.write(changed.state)
    assert cause in changed.refusal(monitor)
    assert not (monitor.directory / "vsock").exists()


@pytest.mark.parametrize("record, cause", [
    ([StateFile.DRIVE, Records([[1, b"d"]])], "saved twice"),
    ([StateFile.INTERFACE, Records([[1, b"eth0"], [5, bytes([67])]])], "mtu"),
])
def test_device_that_the_api_would_not_add_is_refused(saved, changed, monitor, record, cause):
    state = StateFile(saved.state)
    state.records.insert(state.records.index(state.records.record(StateFile.STAMPS)), record)
    state.write(changed.state)
    assert cause in changed.refusal(monitor)


def test_garbage_behind_a_valid_checksum_is_refused_or_loaded_and_never_crashes(saved, changed,
                                                                                spawn_monitor):
    original, generator = saved.state.read_bytes(), random.Random(1)
    interesting = [i for i in range(24, len(original) - 4) if any(original[i - 2:i + 2])]
    statuses = set()
    for _ in range(40):
        data = bytearray(original[:-4])
        for offset in generator.sample(interesting, 2):
            data[offset] = generator.randrange(256)
        changed.state.write_bytes(data + struct.pack("<I", zlib.crc32(data)))
        with spawn_monitor() as monitor:
            reply = monitor.request("PUT", "/snapshot/load", changed.load_body(resume_vm=False))
            assert monitor.wait() == 1 if reply.status == 400 else monitor.get("/")
            statuses.add(reply.status)
    assert statuses == {204, 400}


def cpuid_entry(state, leaf):
    entries = state.records.get(StateFile.ARCH, 2, 1)
    words = memoryview(entries).cast("I")
    return next(words[i:i + 10] for i in range(0, len(words), 10) if words[i] == leaf)


@pytest.mark.x86_64
def test_missing_cpu_features_are_named(saved, changed, monitor):
    state = StateFile(saved.state)
    cpuid_entry(state, 1)[5] |= 1 << 5 | 1 << 16
    cpuid_entry(state, 1)[6] |= 1 << 30
    state.write(changed.state)
    assert changed.refusal(monitor).endswith("was shown: vmx cpuid(0x1,0).ecx[16] ia64")


@pytest.mark.x86_64
@pytest.mark.parametrize("leaf", [0x1, 0x7, 0x80000001])
def test_hidden_features_cannot_come_in_under_another_subleaf(saved, changed, monitor, leaf):
    """Without its flag for subleaves, the first entry of a leaf is KVM's answer for them all."""
    state = StateFile(saved.state)
    entries = bytes(state.records.get(StateFile.ARCH, 2, 1))
    shadow = struct.pack("<3I", leaf, 9, 0) + cpuid_entry(state, leaf)[3:].tobytes()
    state.records.set((StateFile.ARCH, 2, 1), shadow + entries)
    state.write(changed.state)
    assert f"CPUID leaf {leaf:#x} starts at subleaf 9" in changed.refusal(monitor)


@pytest.mark.x86_64
def test_nested_virtualisation_cannot_be_switched_on_in_the_registers(saved, changed, monitor):
    state = StateFile(saved.state)
    memoryview(state.records.get(StateFile.ARCH, 2, 4)).cast("Q")[SREGS_EFER] |= EFER_SVME
    state.write(changed.state)
    assert "vCPU 0: its EFER enables nested virtualisation" in changed.refusal(monitor)


@pytest.mark.x86_64
@pytest.mark.parametrize("index", [MSR_EFER, 0x480, 0xc0010200], ids=["EFER", "VMX", "counter"])
def test_hidden_features_cannot_come_in_by_an_msr(saved, changed, monitor, index):
    state = StateFile(saved.state)
    efer = memoryview(state.records.get(StateFile.ARCH, 2, 4)).cast("Q")[SREGS_EFER]
    state.records.get(StateFile.ARCH, 2, 9).extend(struct.pack("<I4xQ", index, efer | EFER_SVME))
    state.write(changed.state)
    assert f"MSR {index:#x} has no place in a snapshot" in changed.refusal(monitor)


@pytest.mark.x86_64
def test_host_may_have_features_that_the_guest_was_not_shown(saved, changed, bare):
    state = StateFile(saved.state)
    cpuid_entry(state, 1)[5] &= ~(1 << 0 | 1 << 23)
    state.write(changed.state)
    assert changed.load(bare).crc(SCRATCH, 512) == zlib.crc32(pattern(512, 1))


def test_deprecated_spellings_work_and_are_flagged(saved, bare):
    body = {"snapshot_path": saved.state, "mem_file_path": saved.memory, "resume_vm": True}
    assert bare.put("/snapshot/load", body | {"enable_diff_snapshots": True}).headers["Deprecation"]
    assert bare.get("/machine-config")["track_dirty_pages"]
    assert bare.run("blk-read", 0, 0, SCRATCH, 512) == [0]
    assert "after starting" in bare.request("PUT", "/snapshot/load", body).fault


def test_malformed_or_late_load_leaves_the_monitor_alive(saved, monitor):
    for fields in ({"mem_file_path": saved.memory}, {"mem_backend": None}):
        fault = monitor.request("PUT", "/snapshot/load", saved.load_body(**fields)).fault
        assert "exactly one" in fault
    assert monitor.request("PUT", "/boot-source", {"kernel_image_path": "missing"}).fault
    assert "after configuring" in monitor.request("PUT", "/snapshot/load", saved.load_body()).fault
    assert monitor.get("/")["state"] == "Not started"


def test_vsock_path_can_be_overridden(saved, bare):
    saved.load(bare, vsock_override={"uds_path": "elsewhere"})
    assert bare.get("/vm/config")["vsock"]["uds_path"] == "elsewhere"
    bare.send("vsock-accept", 52)
    assert (stream := dial(bare.directory / "elsewhere", 52))
    stream.close()


def test_override_of_an_absent_interface_is_refused(saved, monitor):
    overrides = [{"iface_id": "eth9", "host_dev_name": "tap0"}]
    assert "no interface eth9" in saved.refusal(monitor, network_overrides=overrides)


def tags_of(snapshot):
    """The path to each field of each record, and of the records within a few."""
    def paths(records, parent):
        for tag, body in records:
            yield (path := (*parent, tag))
            if not parent or parent in [(StateFile.ARCH,), (StateFile.VIRTIO,)]:
                yield from paths(Records.parse(body), path)

    return set(paths(StateFile(snapshot.state).records, ()))


@pytest.mark.smoke
@pytest.mark.parametrize("version", range(1, CURRENT_VERSION + 1))
def test_snapshot_of_every_format_version_runs(spawn_bare, tmp_path, saved, version):
    """tests/snapshots/make.py made these, and says what is in them."""
    old = Snapshot(RELEASED / f"{ARCH}-v{version}.state", tmp_path / "memory")
    old.memory.write_bytes(gzip.decompress(old.state.with_suffix(".mem.gz").read_bytes()))
    assert describe(old.state).stdout == f"v{version}.0.0\n"
    if ARCH == "aarch64":
        # No host can change its counter's frequency, and this guest does not mind it.
        state = StateFile(old.state)
        state.records.set(StateFile.COUNTER_HZ, StateFile(saved.state).records.get(
            *StateFile.COUNTER_HZ))
        old.state = tmp_path / "state"
        state.write(old.state)

    guest = spawn_bare(prefix=["unshare", "-rn"])
    (guest.directory / "disk").write_bytes(pattern(4096, 2))
    old.load(guest, network_overrides=[{"iface_id": "eth0", "host_dev_name": "tap1"}])
    assert guest.get("/vm/config")["network-interfaces"][0]["host_dev_name"] == "tap1"
    assert guest.crc(SCRATCH, 256) == zlib.crc32(pattern(256, 1))
    assert guest.run("blk-read", 0, 0, SCRATCH, 4096) == [0]
    assert guest.crc(SCRATCH, 4096) == zlib.crc32(pattern(4096, 2))
    assert guest.run("entropy", SCRATCH, 64) == [64]
    guest.run("net-send", SCRATCH, 64)
    if version == CURRENT_VERSION:
        again = Snapshot.named(tmp_path, "again").take(guest)
        assert tags_of(again) == tags_of(old), "a new tag needs a new version of the format"
