"""The table of docs/limits.md, and the constants in the source that it names."""

import functools
import re

from harness.monitor import CHECKOUT

PRODUCT = ["api", "base", "boot", "devices", "guest", "jailer", "sandbox", "vmm"]

# In bytes and milliseconds.
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40,
         "s": 1000, "min": 60_000, "h": 3_600_000}
SUFFIXES = {"KIB": "KiB", "MIB": "MiB", "GIB": "GiB", "S": "s"}
OF_LINUX = dict(NAME_MAX=255, PATH_MAX=4096, XATTR_SIZE_MAX=65536)
# Which the source has as macros too, though not as plain arithmetic.
OF_BASE = dict(KIB=1 << 10, MIB=1 << 20, GIB=1 << 30, BIT=lambda bit: 1 << bit)


@functools.cache
def sources():
    return {path: re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)
            for folder in PRODUCT for path in (CHECKOUT / folder).rglob("*.[ch]")}


@functools.cache
def definitions():
    return [(name, path, body) for path, text in sources().items()
            for name, body in re.findall(r"^#define (\w+)[ \t]+(.+)", text, re.M)]


def evaluate(expression):
    """Of arithmetic on macros. `FILE:NAME` chooses among those of one name."""
    def expand(match):
        file, name = match.groups()
        if name in OF_LINUX | OF_BASE:
            return name
        bodies = [body for it, path, body in definitions()
                  if it == name and file in (None, path.name)]
        assert len(bodies) == 1, f"{match[0]} has {len(bodies)} definitions"
        return str(evaluate(bodies[0]))

    plain = re.sub(r"\b(0x[0-9a-f]+)u\b", r"\1", expression).replace("/", "//")
    return eval(re.sub(r"(?:(\w+\.[ch]):)?\b([A-Z]\w+)", expand, plain), OF_LINUX | OF_BASE)


def in_source(expression):
    """A name's last word may be its unit."""
    return evaluate(expression) * UNITS[SUFFIXES.get(expression.rpartition("_")[2], "")]


def as_stated(text):
    number, _, unit = text.partition(" ")
    return int(number.replace(",", "")) * UNITS[unit]


def rows():
    lines = (CHECKOUT / "docs/limits.md").read_text().splitlines()
    for line in [line for line in lines if line.startswith("|")][2:]:
        yield line, *(cell.strip() for cell in line.split("|")[3:-1])


def refusing():
    """The expressions beyond which comes a refusal, or an error of HTTP's that is one."""
    return {name for _, _, beyond, constants in rows() if re.match(r"Refused|503|400, and", beyond)
            for name in re.findall(r"`(.+?)`", constants) if not name.endswith("_S")}


@functools.cache
def stated():
    """The value that the table gives for each expression. A row with none may have no figure."""
    values = {}
    for line, figures, _, constants in rows():
        if not constants:
            assert not re.search(r"\d", figures), line
            continue
        for figure, names in zip(figures.split("; "), constants.split("; "), strict=True):
            for name in re.findall(r"`(.+?)`", names):
                assert values.setdefault(name, as_stated(figure)) == as_stated(figure), line
    return values
