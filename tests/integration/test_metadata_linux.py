"""Linux and busybox read the metadata. The TAPs are in the lab, which has no other network."""

import json
from collections import Counter

import pytest

from harness.linux import Clone

pytestmark = [pytest.mark.linux, pytest.mark.lab]

ADDRESS = "169.254.169.254"
LARGE = "".join(map(str, range(10000)))
DATA = {"latest": {"meta-data": {"hostname": "first"}, "user-data": LARGE}}


@pytest.fixture
def boot(boot_linux):
    def boot(version):
        def configure(monitor):
            monitor.put("/mmds/config", {"version": version, "network_interfaces": ["eth0"]})
            monitor.put("/mmds", DATA)
            monitor.put("/metrics", {"metrics_path": "metrics"})

        guest = boot_linux(interfaces=[dict(iface_id="eth0", host_dev_name="hutch-mmds0")],
                           configure=configure)
        guest.check("ip address add 169.254.0.2/16 dev eth0 && ip link set eth0 up")
        return guest

    return boot


def wget(guest, path, header="Accept: */*"):
    return guest.run(["wget", "-qO-", "--header", header, f"http://{ADDRESS}{path}"])


def new_token(guest):
    """This wget cannot PUT."""
    request = b"PUT /latest/api/token HTTP/1.0\r\nX-metadata-token-ttl-seconds: 21600\r\n\r\n"
    return "X-metadata-token: " + guest.check(["nc", ADDRESS, "80"], request).split()[-1]


def counts(monitor):
    monitor.put("/actions", {"action_type": "FlushMetrics"})
    total = Counter()
    for line in (monitor.directory / "metrics").read_text().splitlines():
        total.update(json.loads(line)["mmds"])
    return total


def test_wget_reads_v1(boot):
    guest = boot("V1")
    assert wget(guest, "/latest/").text == "meta-data/\nuser-data"
    assert json.loads(wget(guest, "/", "Accept: application/json").text) == DATA
    guest.monitor.patch("/mmds", {"latest": {"meta-data": {"hostname": "renamed"}}})
    assert wget(guest, "/latest/meta-data/hostname").text == "renamed"
    total = counts(guest.monitor)
    assert total["connections_created"] == total["rx_no_token"] == 3
    assert total["tx_bytes"] > len(LARGE) and total["rx_accepted"] > total["rx_count"] > 0


def test_v2_needs_a_token_from_the_same_clone(boot, snapshots):
    guest = boot("V2")
    assert b" 401" in wget(guest, "/latest/user-data").stderr
    token = new_token(guest)
    assert wget(guest, "/latest/user-data", token).text == LARGE

    with Clone(snapshots("parent").take(guest.monitor),
               network_overrides=[dict(iface_id="eth0", host_dev_name="hutch-mmds1")]) as clone:
        clone.monitor.put("/mmds", {"name": "clone"})
        own_token = new_token(clone)
        assert wget(clone, "/name", own_token).text == "clone"
        assert b" 401" in wget(clone, "/name", token).stderr
    assert b" 401" in wget(guest, "/latest/", own_token).stderr
    assert wget(guest, "/latest/meta-data/hostname", token).text == "first"
