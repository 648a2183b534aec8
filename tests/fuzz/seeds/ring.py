from fuzz.seeds import damage, pack, steps

NEXT, WRITE, INDIRECT = 1, 2, 4
FEATURES = 3 << 28  # indirect tables and event indices
HIGH = 1 << 32
AVAIL, TABLE, USED = 64, 80, 1024
ECHO, STOCK, FLUSH = pack("4B", 0, 8, 2, 40), pack("BBHH", 1, 1, 60000, 60000), b"\2"


def descriptor(address, length, flags=0, following=0):
    return pack("QIHH", address, length, flags, following)


def ring(descriptors, heads, *actions, table=b"", features=FEATURES, first=0):
    ram = b"".join(descriptors).ljust(AVAIL, b"\0")
    ram += pack(f"HH{len(heads)}H", 0, (first + len(heads)) % 65536, *heads)
    registers = pack("IIQQQHH", features, 4, 0, AVAIL, USED, first, first)
    return steps(registers, ram.ljust(TABLE, b"\0") + table, *actions)


def seeds():
    chain = [descriptor(0, 6, NEXT, 1), descriptor(4090, 6, NEXT, 2),
             descriptor(HIGH, 4, NEXT | WRITE, 3), descriptor(HIGH + 4000, 96, WRITE)]
    indirect = [descriptor(TABLE, 64, INDIRECT)]
    yield "chain", ring(chain, [0, 2], ECHO, FLUSH, ECHO, ECHO, FLUSH, FLUSH)
    yield "no-features", ring(chain, [0], ECHO, ECHO, FLUSH, features=0)
    yield "indices-wrap", ring(chain, [0] * 4, *[ECHO] * 5, FLUSH, first=65534)
    yield "indirect", ring(indirect, [0], ECHO, FLUSH, table=b"".join(chain))
    yield "nested", ring(indirect, [0], ECHO, table=indirect[0])
    yield "loop", ring([descriptor(0, 1, NEXT)], [0], ECHO)
    yield "head-beyond-table", ring(chain, [4], ECHO)
    yield "stock", ring(chain, [2, 3, 2, 0], STOCK, FLUSH, STOCK)
    yield "index-goes-back", ring(chain, [0], ECHO, b"\3" + damage((AVAIL + 2, 0)), ECHO)
