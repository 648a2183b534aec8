"""Nodes and handles are numbered together, from 2, in the order in which they are given out."""

import os

from fuzz.seeds import pack, steps

(LOOKUP, FORGET, GETATTR, SETATTR, READLINK, SYMLINK, _, MKNOD, MKDIR, UNLINK, RMDIR, RENAME, LINK,
 OPEN, READ, WRITE, STATFS, RELEASE, _, FSYNC) = range(1, 21)
INIT, OPENDIR, READDIR, ACCESS, CREATE, FALLOCATE, RENAME2, LSEEK = 26, 27, 28, 34, 35, 43, 45, 46
TOP = 1


def ask(opcode, node, arguments=b"", *names):
    return pack("BB", opcode, node) + arguments + b"".join(name.encode() + b"\0" for name in names)


def look_up(name, node=TOP):
    return ask(LOOKUP, node, b"", name)


def set_attributes(node):
    mode_size_and_times = 1 | 8 | 16 | 32
    return ask(SETATTR, node, pack("I4x6Q4I16x", mode_size_and_times, 0, 3, 0, 1, 1, 0, 0, 0, 0,
                                   0o4755))


def transfer(opcode, node, handle, data=b""):
    return ask(opcode, node, pack("QQIIQII", handle, 0, len(data) or 4096, 0, 0, 0, 0) + data)


def use(node, handle):
    return steps(transfer(WRITE, node, handle, b"new"), transfer(READ, node, handle),
                 ask(FALLOCATE, node, pack("QQQI4x", handle, 0, 99, 0)), ask(GETATTR, node),
                 ask(LSEEK, node, pack("QQI4x", handle, 0, os.SEEK_HOLE)), set_attributes(node),
                 ask(FSYNC, node, pack("QI4x", handle, 1)),
                 ask(RELEASE, node, pack("Q16x", handle)))


def rename(old, new, source=TOP, target=TOP, flags=0):
    return ask(RENAME2, source, pack("QI4x", target, flags), old, new)


def attack(name, node=TOP, found=2):
    return steps(look_up(name, node), ask(OPEN, found, pack("I4x", os.O_RDWR | os.O_TRUNC)),
                 use(found, found + 1), ask(ACCESS, found, pack("I4x", 3)), ask(READLINK, found),
                 ask(LINK, TOP, pack("Q", found), "second"), rename(name, "moved", node),
                 rename("file", name, target=node), ask(UNLINK, node, b"", name))


def seeds():
    create = ask(CREATE, TOP, pack("II8x", os.O_RDWR, 0o644), "new")
    yield "start", steps(b"", ask(INIT, 0, pack("4I", 7, 31, 0, 0xffff)), ask(STATFS, TOP),
                         ask(FORGET, TOP), ask(ACCESS, TOP, pack("I4x", 2)))
    yield "create", steps(b"", create, create, ask(UNLINK, TOP, b"", "new"), use(2, 3))
    yield "list", steps(b"", ask(OPENDIR, TOP, bytes(8)), transfer(READDIR, TOP, 2))
    names = steps(ask(MKDIR, TOP, pack("I4x", 0o755), "a"), ask(SYMLINK, 2, b"", "b", "/"),
                  ask(MKNOD, 2, pack("I12x", 0o10644), "c"), rename("b", "c", 2, 2, flags=2),
                  ask(MKNOD, 2, pack("I12x", 0o20644), "d"), rename("a", "e"), set_attributes(2),
                  ask(RENAME, TOP, pack("Q", 2), "file", "c"), ask(RMDIR, TOP, b"", "e"))
    for name, settings in {"names": b"", "read-only": b"\1", "few-nodes": b"\0\1"}.items():
        yield name, steps(settings, names)
    for name in ("file", ".env", ".ENV", "alias", "link", "dir", ".git", "..", "GIT~1",
                 ".g\u200cit", "../outside/file", "link/file", "dir/a.key"):
        yield f"attack-{name.encode().hex()}", steps(b"", attack(name))
    for folder, name in (".git", "config"), (".git", "hooks"), ("dir", "kept"), ("dir", "a.key"):
        yield f"attack-{name}", steps(b"", look_up(folder), attack(name, 2, 3))
    yield "across-rules", steps(b"", look_up("dir"), rename("file", "f", target=2),
                                rename("link", "l", target=2), ask(SYMLINK, 2, b"", "s", "."))
