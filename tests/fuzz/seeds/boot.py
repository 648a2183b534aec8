import gzip
import lzma

from fuzz.seeds import pack, steps

MIB = 1 << 20
INITRD, ARGUMENTS, ROOT = 1, 2, 4


def boot(kernel, initrd=b"", args=b"", mib=32, flags=ROOT):
    flags |= INITRD * bool(initrd) | ARGUMENTS * bool(args)
    return steps(pack("4B", mib - 1, flags, 1, 3), args, kernel, initrd)


def note(owner, kind, value):
    padded = (owner + b"\0").ljust(len(owner) + 4 & ~3, b"\0")
    return pack("III", len(owner) + 1, len(value), kind) + padded + value


def elf(notes=note(b"Linux", 256, bytes(4)), machine=62):
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + pack("HHIQQQI6H", 2, machine, 1, 16 * MIB, 64,
                                                      0, 0, 64, 56, 2, 64, 0, 0)
    load = pack("II6Q", 1, 5, 0, 0, 16 * MIB, 64, 4096, 0)
    return header + load + pack("II6Q", 4, 4, 176, 0, 0, len(notes), 0, 0) + notes


def bzimage():
    image = bytearray(1024 + 528)
    for offset, value in {0x1f1: pack("B", 1), 0x1f4: pack("I", 33), 0x200: b"\xeb\x66HdrS\x0e\2",
                          0x22c: pack("I", 0x7fffffff), 0x236: pack("HI", 1, 2047),
                          0x258: pack("QI", 16 * MIB, MIB)}.items():
        image[offset:offset + len(value)] = value
    return bytes(image)


def arm_image(code):
    header = code.ljust(8, b"\0") + pack("6Q4sI", 0, MIB, 0, 0, 0, 0, b"ARMd", 64)
    return header + pack("4sHH12xHH", b"PE", 0xaa64, 1, 0, 0) + pack("8x4I16x", 0, 0, 8, 120)


def cpio(name, data):
    header = b"070701" + b"%08x" * 13 % (0, 0, 0, 0, 0, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
    return (header + name).ljust(110 + len(name) + 4 & ~3, b"\0") + data


def initrds():
    archive = cpio(b"init", b" ".join(b"%d" % n**3 for n in range(60)))
    yield "cpio", bytes(4) + archive
    for level in (0, 9):
        yield f"gzip-{level}", gzip.compress(archive, level, mtime=0)
    yield "gzip-fields", b"\x1f\x8b\x08\x1e" + bytes(6) + b"\1\0xname\0note\0cc\3\0" + bytes(8)
    yield "xz", lzma.compress(b"")
    yield "zstd", b"\x28\xb5\x2f\xfd\x24\1\x09\0\0x1234"
    yield "lz4", b"\2\x21\x4c\x18" + pack("I", 2) + b"ab" + bytes(4)
    yield "text", b"not an archive"


def x86():
    yield "pvh", boot(elf(note(b"Xen", 18, pack("I", 16 * MIB))), b"anything", flags=ROOT | 24)
    yield "bzimage", boot(bzimage(), b"hsqs", args=b'noapic a="b c" -- init')
    yield "program", boot(elf(note(b"GNU", 1, bytes(16))))
    yield "foreign", boot(elf(machine=183))
    yield "no-room", boot(elf(), mib=16)
    yield "long-line", boot(elf(), args=b"a " * 1020)
    for name, initrd in initrds():
        yield name, boot(elf(), initrd)


def arm():
    yield "efi", boot(arm_image(b"MZ"), b"hsqs")
    yield "branch", boot(arm_image(pack("I", 0x14000010)), args=b"a -- b", mib=6)
    yield "elf", boot(elf())
