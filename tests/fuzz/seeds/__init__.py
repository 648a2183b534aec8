"""The corpus. Each function here yields the names and bytes of a target's first inputs.

An input that once showed a fault stays here, under a name that says what it pins.
"""

import struct


def pack(layout, *values):
    return struct.pack("<" + layout, *values)


def steps(*parts):
    """As take_step() in fuzz.h reads them."""
    return b"\n~~\n".join(parts)


def damage(*changes):
    """As input_damage() reads them: pairs of an offset and a byte."""
    return b"".join(pack("HB", *change) for change in changes)
