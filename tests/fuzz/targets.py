"""Each target: where its first inputs come from, and the code whose lines it is meant to reach."""

import platform
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fuzz.seeds import (agent, api, boot, files, gateway, importer, layers, mcp, metadata, ports,
                        ring, state, virtio)

CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass
class Target:
    seeds: Callable[[], Iterator[tuple[str, bytes]]]
    sources: str  # patterns, with spaces between them; a minus sign takes one away

    def source_files(self):
        files = set()
        for pattern in self.sources.split():
            matches = set(CHECKOUT.glob(pattern.lstrip("-")))
            assert matches, f"no file matches {pattern}"
            files = files - matches if pattern[0] == "-" else files | matches
        return sorted(files)

    def write_seeds(self, folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name, data in self.seeds():
            with (folder / name).open("xb") as file:
                file.write(data)
        return sorted(folder.iterdir())


TARGETS = {
    "ring": Target(ring.seeds, "devices/virtq*.c base/iov.c"),
    "transport": Target(virtio.transport, "devices/virtio*.c"),
    "block": Target(virtio.block, "devices/blk.c devices/blk_disk.c devices/blk_sync.c "
                                  "devices/blk_u*.c"),
    "net": Target(virtio.net, "devices/net.c devices/net_mmds.c devices/rate_limiter.c"),
    "vsock": Target(virtio.vsock, "devices/vsock*.c"),
    "balloon": Target(virtio.balloon, "devices/balloon*.c"),
    "rng": Target(virtio.rng, "devices/rng.c"),
    "ports": Target(ports.seeds, "devices/serial.c devices/i8042.c devices/pl031.c "
                                 "devices/acpi_sleep.c devices/boot_timer.c"),
    "metadata": Target(metadata.seeds, "devices/mmds*.c"),
    "http": Target(api.http, "base/formats/http.c"),
    "api": Target(api.requests, "api/server.c api/routes.c api/schema.c api/json.c api/config.c "
                                "api/cpu_config.c api/objects.c"),
    "boot_x86": Target(boot.x86, "boot/*.c boot/x86_64/*.c"),
    "boot_arm": Target(boot.arm, "boot/aarch64/*.c"),
    "state": Target(state.seeds, "base/formats/state*.c vmm/snapshot/load.c vmm/snapshot/records.c "
                                 "vmm/x86_64/state.c"),
    "layers": Target(layers.seeds, "base/formats/layer_*.c"),
    "agent": Target(agent.relay, "sandbox/relay.c base/formats/channel.c"),
    "keeper": Target(agent.keeper, "sandbox/keeper/agent.c"),
    "console": Target(agent.console, "sandbox/keeper/console.c"),
    "trace": Target(agent.trace, "sandbox/keeper/trace.c sandbox/keeper/dial.c"),
    "diff": Target(agent.diff, "sandbox/commands/diff.c"),
    "audit": Target(agent.audit, "sandbox/audit/processes.c sandbox/audit/reader.c "
                                 "sandbox/audit/text.c sandbox/audit/timeline.c"),
    "copy": Target(agent.copy, "sandbox/copy.c base/formats/tree_receive.c"),
    "opening": Target(gateway.openings, "sandbox/gateway/opening*.c"),
    "gateway": Target(gateway.connections, "sandbox/gateway/*.c -sandbox/gateway/opening*.c "
                                           "-sandbox/gateway/main.c -sandbox/gateway/resolver.c"),
    "files": Target(files.seeds, "sandbox/files/*.c -sandbox/files/process.c"),
    "importer": Target(importer.seeds, "sandbox/image/importer/*.c -sandbox/image/*/main.c"),
    "mcp": Target(mcp.seeds, "sandbox/mcp/rpc.c sandbox/mcp/methods.c sandbox/mcp/calls.c "
                             "sandbox/mcp/parameters.c sandbox/mcp/encoding.c "
                             "sandbox/mcp/capture.c base/utf8.c"),
}
if platform.machine() != "x86_64":
    del TARGETS["boot_x86"], TARGETS["state"]


def build(folder, names):
    programs = [f"tests/fuzz/fuzz_{name}" for name in names]
    return subprocess.call([CHECKOUT / "tools/build", folder.name, *programs]) == 0
