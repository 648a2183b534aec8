"""A record is a dictionary or a list of pairs, by tag. vmm/snapshot/records.c has the tags."""

from fuzz.seeds import damage, pack, steps

MACHINE, BOOT, STAMPS, ARCH, SERIAL, VIRTIO = range(1, 7)
DRIVE, INTERFACE, VSOCK, ENTROPY, BALLOON = range(0x100, 0x105)
METADATA, CPU = 0x200, 0x201
LIMITS = {1: {1: 100, 2: 100, 3: 0}}
TSC_KHZ = 1000000

# Of each: its configuration, how many queues it has, and its own state.
DEVICES = {
    BALLOON: ({1: 1, 2: 1, 3: 1, 4: 1}, 4, {1: 5}),
    DRIVE: ({1: b"root", 2: b"disk", 3: 1, 6: 1, 8: b"", 12: LIMITS}, 1, {1: 128}),
    INTERFACE: ({1: b"eth0", 2: b"tap0", 3: 1, 4: bytes(6), 5: 1500, 6: LIMITS}, 2, {}),
    VSOCK: ({1: 3, 2: b"v.sock"}, 3, {2: {1: 1, 2: {1: 1, 2: 2}}}),
    ENTROPY: ({1: LIMITS}, 1, {1: {1: {2: 50}}}),
}


def flatten(records, depth=0):
    for tag, value in records.items() if isinstance(records, dict) else records:
        if isinstance(value, int):
            value = value.to_bytes(value.bit_length() // 8 + 1, "little")
        yield pack("BH", depth, tag) + (value if isinstance(value, bytes) else b"")
        if not isinstance(value, bytes):
            yield from flatten(value, depth + 1)


def running(queue_count, own):
    queue = {1: 8, 2: 0x1000, 3: 0x2000, 4: 0x3000, 5: 1}
    return {1: {1: 15}, 2: [(1, 1 << 32), *[(4, queue)] * queue_count], 3: own}


def machine(kinds=(), extra=(), tsc_khz=TSC_KHZ, features=1, flags=0, envelope=b""):
    cpuid = pack("I8x4I12x", 1, 0, 0, 0, features) + pack("I8x4I12x", 0x80000007, 0, 0, 0, 0)
    msrs = b"".join(pack("I4xQ", *msr) for msr in ((0x10, 5), (0x6e0, 0), (0xff, 0)))
    return steps(pack("BB", flags, 0) + envelope, *flatten([
        (MACHINE, {1: 1, 2: 4, 3: 0, 4: 0}), (BOOT, {1: b"kernel"}),
        *((kind, DEVICES[kind][0]) for kind in kinds), *extra,
        (STAMPS, {1: 0, 2: b"\1" * 128}),
        (ARCH, {1: {1: 7, 2: 7, 3: tsc_khz, 7: {}}, 2: {1: cpuid, 2: bytes(4), 9: msrs}}),
        (SERIAL, {1: 1, 10: b"typed"}),
        *((VIRTIO, running(*DEVICES[kind][1:])) for kind in kinds)]))


def seeds():
    yield "bare", machine(flags=1)
    for kind in DEVICES:
        yield f"device-{kind:x}", machine([kind])
    yield "overrides", machine([DRIVE, INTERFACE, VSOCK], flags=14)
    yield "layers", machine(extra=[(DRIVE, DEVICES[DRIVE][0] | {8: b"missing\0top\0"})])
    for flags in (2, 4, 8):
        yield f"unused-override-{flags}", machine(flags=flags)
    yield "twice", machine([ENTROPY, ENTROPY])
    yield "metadata", machine([INTERFACE], [(METADATA, {1: 1, 2: 0xa9fe0707, 4: {1: b"eth0"}})])
    yield "cpu", machine(extra=[(CPU, {})])
    yield "other-rate", machine(tsc_khz=5)
    yield "lacking-features", machine(features=0xffffffff)
    for name, envelope in {"newer": pack("H", 0) + damage((8, 9)), "cut": pack("H", 40),
                           "arm": pack("H", 0) + damage((12, 183)),
                           "damaged": pack("H", 0) + damage((16, 0), (50, 9))}.items():
        yield name, machine(envelope=envelope)
