"""/cpu-config: what a guest is shown of the CPU, and that its snapshots then load."""

import json
import struct

import pytest

from harness.arch import OTHER_ARCH
from harness.bare import boot_source
from harness.monitor import CHECKOUT, IN_LAB
from harness.snapshot import StateFile

pytestmark = pytest.mark.kvm

BASELINE = CHECKOUT / "vmm/x86_64/baseline.json"
START = {"action_type": "InstanceStart"}
REGISTERS = ["eax", "ebx", "ecx", "edx"]
BRAND = 0x80000002
XSAVE, TILE_CONFIG, TILE_DATA = 0xd, 17, 18
SYSENTER_CS = 0x174
ID_AA64ISAR0, FPCR = 0x603000000013C030, 0x60200000001000D5
WITH_SVE = {"vcpu_features": [{"index": 0, "bitmap": "0b1xxxx"}]}


def leaf(number, register, *bitmaps, subleaf=0):
    modifiers = [{"register": register, "bitmap": bitmap} for bitmap in bitmaps]
    return {"cpuid_modifiers": [
        {"leaf": hex(number), "subleaf": bin(subleaf), "flags": 0, "modifiers": modifiers}]}


def msr(address, *bitmaps):
    return {"msr_modifiers": [{"addr": address, "bitmap": bitmap} for bitmap in bitmaps]}


def reg(address, *bitmaps):
    return {"reg_modifiers": msr(hex(address), *bitmaps)["msr_modifiers"]}


def saved_cpuid(snapshot):
    """What KVM answers the guest's CPUID with, by leaf, subleaf and register."""
    entries = StateFile(snapshot.state).records.get(StateFile.ARCH, 2, 1)
    return {(number, subleaf, name): value
            for number, subleaf, _, *values in struct.iter_unpack("<7I12x", entries)
            for name, value in zip(REGISTERS, values)}


def saved_msrs(snapshot):
    entries = StateFile(snapshot.state).records.get(StateFile.ARCH, 2, 9)
    return dict(struct.iter_unpack("<I4xQ", entries))


@pytest.mark.parametrize("config, cause", [
    ({"kvm_capabilities": ["7", "-1"]}, "kvm_capabilities must be like"),
    (leaf(1, "eax", "1", "0b12"), "cpuid_modifiers[0]: modifiers[1]: bitmap"),
    (leaf(1, "eax", "x" * 33), "up to 32"),
    (leaf(1 << 32, "eax", "1"), "leaf must be"),
    (leaf(1, "EAX", "1"), "cpuid_modifiers[0].modifiers[0].register"),
    (msr("16", "1"), "msr_modifiers[0]: addr must be 0x or 0b"),
    (msr("0x", "1"), "addr must be"),
    (msr("0x10", "1" * 65), "up to 64"),
    (msr(hex(1 << 32), "1"), "up to 32 bits"),
    (reg(1 << 64, "1"), "reg_modifiers[0]: addr must be 0x or 0b and a number of up to 64 bits"),
])
def test_malformed_configuration_is_refused_by_place(monitor, config, cause):
    assert cause in monitor.request("PUT", "/cpu-config", config).fault


def test_fields_of_the_other_architecture_are_refused_by_name_unless_empty(monitor):
    for config in {
        "aarch64": [reg(ID_AA64ISAR0, "0"), WITH_SVE],
        "x86_64": [leaf(1, "eax", "1"), msr("0x10", "1")],
    }[OTHER_ARCH]:
        field, = config
        fault = monitor.request("PUT", "/cpu-config", config).fault
        assert f"{field} are supported on {OTHER_ARCH} only" in fault
        monitor.put("/cpu-config", {field: []})


@pytest.mark.aarch64
def test_what_arm_cannot_show_is_refused_and_can_be_mended(bare):
    assert "vcpu_features are not supported" in bare.request("PUT", "/cpu-config", WITH_SVE).fault
    bare.put("/boot-source", boot_source("shell"))
    for config, cause in [
        ({"kvm_capabilities": ["9999"]}, "lacks 9999"),
        (reg(0x1234, "0"), "reg_modifiers[0]: a guest on this host has no register 0x1234"),
        (reg(FPCR, "1" + "x" * 32), "only 32 bits"),
        (reg(ID_AA64ISAR0, "x", "0111_xxxx"), "[1]: this host's KVM refuses these changes: "
                                              "ID_AA64ISAR0.AES"),
    ]:
        bare.put("/cpu-config", config)
        assert cause in bare.request("PUT", "/actions", START).fault
    bare.put("/cpu-config", {})
    assert bare.boot().run("ram")


@pytest.mark.aarch64
def test_hidden_arm_feature_stays_hidden_through_a_restore(spawn_bare, snapshots):
    plain, = spawn_bare().boot().run("isar0")
    guest = spawn_bare()
    guest.put("/machine-config", {"vcpu_count": 2, "mem_size_mib": 32})
    guest.put("/cpu-config", reg(ID_AA64ISAR0, "0000_xxxx"))
    clone = snapshots("a").take(guest.boot()).load(spawn_bare())
    assert guest.run("isar0") == clone.run("isar0") == [plain & ~0xf0] != [plain]


@pytest.mark.x86_64
def test_what_cannot_be_shown_fails_the_start_and_can_be_mended(bare):
    bare.put("/boot-source", boot_source("shell"))
    for config, cause in [
        ({"kvm_capabilities": ["!9999", "9999"]}, "lacks 9999"),
        (leaf(0x1234, "eax", "0"), "no leaf 0x1234"),
        (leaf(1, "ecx", "1xxxxx"), "nested virtualisation"),
        (leaf(XSAVE, "eax", "1" + "x" * TILE_CONFIG), "AMX"),
        (msr("0x12345678", "0"), "no MSR 0x12345678"),
    ]:
        bare.put("/cpu-config", config)
        assert cause in bare.request("PUT", "/actions", START).fault
    bare.put("/cpu-config", {"kvm_capabilities": ["9999", "0", "!9999"]})
    assert bare.boot().get("/vm/config")["cpu-config"] is None


@pytest.mark.x86_64
def test_modifiers_change_only_their_bits_and_last_through_restores(spawn_bare, snapshots):
    plain = saved_cpuid(snapshots("plain").take(spawn_bare().boot()))
    guest = spawn_bare()
    # No host has the last of these bits, which is among the features.
    changes = leaf(BRAND, "ebx", "0b1111_xxxx", "0xxx_xx01")["cpuid_modifiers"]
    changes += leaf(1, "ecx", "1" + "x" * 16)["cpuid_modifiers"]
    guest.put("/cpu-config", {"cpuid_modifiers": changes} | msr(hex(SYSENTER_CS), "111", "0x"))
    guest.boot().wait_for_console("cpuid(0x1,0).ecx[16]")
    for name in "ab":
        saved = snapshots(name).take(guest)
        guest = saved.load(spawn_bare())
    shown = saved_cpuid(saved)
    assert shown[BRAND, 0, "ebx"] == plain[BRAND, 0, "ebx"] & ~0xf3 | 0x71
    assert shown[1, 0, "ecx"] == plain[1, 0, "ecx"] | 1 << 16
    assert saved_msrs(saved)[SYSENTER_CS] == 0b101


@pytest.mark.x86_64
def test_template_may_clear_the_leaves_of_amx_which_no_host_lists_in_full(bare):
    places = [(XSAVE, TILE_CONFIG), (XSAVE, TILE_DATA), (0x1d, 0), (0x1d, 1), (0x1e, 0)]
    bare.put("/cpu-config", {"cpuid_modifiers": [
        leaf(number, "eax", "0" * 32, subleaf=subleaf)["cpuid_modifiers"][0] | {"flags": 1}
        for number, subleaf in places]})
    assert bare.boot().run("ram")


@pytest.mark.x86_64
def test_guest_that_an_older_host_showed_half_of_amx_loads_without_it(spawn_bare, snapshots):
    saved = snapshots("a").take(spawn_bare().boot())
    state = StateFile(saved.state)
    entries = state.records.get(StateFile.ARCH, 2, 1)
    at = next(at for at in range(0, len(entries), 40)
              if struct.unpack_from("<2I", entries, at) == (XSAVE, 0))
    struct.pack_into("<I", entries, at + 12, saved_cpuid(saved)[XSAVE, 0, "eax"] | 1 << TILE_CONFIG)
    state.write(saved.state)
    assert saved_cpuid(saved)[XSAVE, 0, "eax"] >> TILE_CONFIG & 1
    again = snapshots("b").take(saved.load(spawn_bare()))
    assert not saved_cpuid(again)[XSAVE, 0, "eax"] >> TILE_CONFIG & 1


@pytest.mark.x86_64
def test_config_file_takes_the_baseline_by_its_path(spawn_bare, snapshots, tmp_path):
    config = {"boot-source": boot_source("shell"), "drives": [], "cpu-config": str(BASELINE)}
    (tmp_path / "config").write_text(json.dumps(config))
    guest = spawn_bare("--config-file", tmp_path / "config")
    guest.wait_for_console("shell:\n")
    saved = snapshots("a").take(guest)
    assert saved_cpuid(saved)[0x80000008, 0, "eax"] & 0xffff == 48 << 8 | 40
    assert saved.load(spawn_bare()).run("ram")


@pytest.mark.linux
@pytest.mark.x86_64
def test_linux_runs_on_the_baseline_and_sees_nothing_beyond_it(boot_linux, snapshots):
    guest = boot_linux(configure=lambda monitor: monitor.put("/cpu-config", BASELINE.read_bytes()))
    flags = set(guest.check("grep -m1 ^flags /proc/cpuinfo").split())
    # In the lab Linux gives up XSAVE, and AVX with it, under any CPU: see docs/lab.md.
    assert {"aes", "bmi2"} <= flags and (IN_LAB or {"avx2", "xsave"} <= flags)
    assert not flags & {"nonstop_tsc", "pku", "la57", "xsaves", "sse4a", "erms", "avx512f", "clwb"}
    assert saved_cpuid(snapshots("a").take(guest.monitor))[0xd, 0, "eax"] == 0b111
