from fuzz.seeds import damage, pack, steps

READ, WRITE, FLUSH, DISCARD = range(4)
SMALL, LARGE, TINY = b"\0", b"\1", b"\2"
FREEZE, FLATTEN, MERGE = b"\1", b"\5\0\0\0", b"\5\0\0\0x"
READ_ONLY, DURABLE, UNPINNED, ONE_FEWER = 1, 2, 4, 8


def job(op, sector=0, sectors=16, byte=7):
    return pack("BBIIB", 0, op, sector, sectors, byte)


def reopen(flags=0):
    return pack("BB", 2, flags)


def set_header(layer, *changes):
    return pack("BB", 3, layer) + damage(*changes)


def set_entries(layer, block, *entries):
    """With none, it cuts the file short."""
    return pack(f"BBBH{len(entries)}I", 4, layer, block, 0, *entries)


def seeds():
    chain = steps(job(WRITE, 1), job(WRITE, 8192, byte=0), job(FLUSH), FREEZE, job(WRITE, 4))
    use = steps(job(READ, 0, 64), job(WRITE, 0, 40), job(DISCARD, 3, 1 << 24), job(WRITE, 9),
                MERGE, FLATTEN)
    undone = steps(job(WRITE), FREEZE + job(WRITE, 0, 32)[1:])
    for name, size in {"small": SMALL, "large": LARGE, "tiny": TINY}.items():
        yield name, steps(size, reopen(DURABLE), chain, FREEZE, undone, reopen(), use)
    yield "pins", steps(SMALL, chain, reopen(), reopen(READ_ONLY), reopen(ONE_FEWER | READ_ONLY),
                        reopen(UNPINNED))
    yield "masked", steps(LARGE, chain, FREEZE, job(DISCARD, 0, 1 << 24), job(DISCARD), reopen(),
                          use)
    yield "too-large", steps(b"\4", reopen())
    yield "in-use", steps(SMALL, chain, b"\5\0\0\xff")
    yield "onto-top", steps(SMALL, chain, b"\5\0\1\0", b"\5\0\1\0x")
    for name, harm in {
        "loop": set_entries(0, 2, 2), "beyond": set_entries(1, 3, 9999), "cut": set_entries(0, 3),
        "shared-table": set_entries(1, 2, 3, 3), "table-as-data": set_entries(1, 3, 4, 4),
        "magic": set_entries(0, 0, 1), "flags": set_header(1, (12, 255)),
        "gap": set_header(1, (56, 3), (60, 3)), "base": set_header(0, (48, 1)),
        "root": set_entries(0, 1, 1), "thawed": set_header(0, (12, 0)),
        "version": set_header(0, (8, 2)), "size": set_header(1, (18, 1)),
        "parent": set_header(1, (48, 1)), "order": set_header(0, (56, 5), (60, 5)),
    }.items():
        yield name, steps(SMALL, chain, harm, reopen(UNPINNED), use)
