"""A monitor's guest memory as the host sees it, and the host's means of backing it."""

import os
import re
from pathlib import Path

import pytest

# With every queue, as the freestanding guest needs.
BALLOON = {"amount_mib": 0, "deflate_on_oom": True, "stats_polling_interval_s": 1,
           "free_page_hinting": True, "free_page_reporting": True}

# Then any page may be in use, for all that the monitor can tell.
HAS_SWAP = len(Path("/proc/swaps").read_text().splitlines()) > 1
HAS_UFFD = os.access("/dev/userfaultfd", os.R_OK | os.W_OK)
NEEDS_UFFD = pytest.mark.kvm if HAS_UFFD else pytest.mark.lab


def ram_mapping(monitor):
    """The fields of /proc/PID/smaps for the guest's RAM, as text."""
    start = monitor.get("/memory/mappings")["mappings"][0]["base_host_virt_addr"]
    smaps = Path(f"/proc/{monitor.pid}/smaps").read_text()
    entry = re.search(rf"^0*{start:x}-.*?\n(.*?^VmFlags:.*?$)", smaps, re.M | re.S)[1]
    return dict(re.findall(r"(\w+): *(.*)", entry))


def resident_mib(monitor, field="Rss"):
    return int(ram_mapping(monitor)[field].split()[0]) / 1024


def marked_pages(bitmap):
    """The numbers of the pages in one of E2B's bitmaps."""
    return {64 * i + bit for i, word in enumerate(bitmap) for bit in range(64) if word >> bit & 1}
