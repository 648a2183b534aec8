"""What is measured. A measure is a function that takes one sample, and a row of this table."""

from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Callable

from bench import audit, boots, datapath, egress, idle, memory, mounts, sandboxes, snapshots, starts
from bench.growth import OF_GROWTH
from bench.model import Case, Figure, Measure, Target, on_each
from bench.monitors import FIRECRACKER, HUTCH, QEMU_MICROVM, QEMU_STRIPPED
from bench.places import (AS_ROOT, AS_ROOT_SLOWEST, AS_ROOT_SLOW, COUNTED, LAB, LAB_SLOW, NATIVE,
                          NATIVE_QUICK, NATIVE_SLOW, ON_HARDWARE)

PEER = FIRECRACKER.name
WITH_ITS_KERNEL = f"{PEER}, its kernel"
HALF_OR_NEAR_THE_FLOOR = Target(0.5, PEER, otherwise=Target(1.5, "floor"))


def floor(sample: Callable[[Path], float]) -> tuple[Case, ...]:
    return (Case("floor", sample),) if starts.FLOOR.exists() else ()


def peer_with_its_kernel() -> tuple[Case, ...]:
    if not (FIRECRACKER.is_present and boots.PEER_KERNEL):
        return ()
    sample = partial(boots.spawn_to_init, FIRECRACKER, kernel=Path(boots.PEER_KERNEL))
    return (Case(WITH_ITS_KERNEL, sample, (*FIRECRACKER.files, boots.PEER_KERNEL)),)


def costs(sample: Callable[[int, Path], sandboxes.Cost], unit: str,
          *sizes: int) -> tuple[Case, ...]:
    def take(size: int, directory: Path) -> tuple[float, ...]:
        return astuple(sample(size, directory))

    return tuple(Case(f"{size} {unit}", partial(take, size)) for size in sizes)


def on_mount_and_disk(sample: Callable[[str, Path], float]) -> tuple[Case, ...]:
    return (Case("mount", partial(sample, mounts.MOUNT)),
            Case("own disk", partial(sample, mounts.DISK)))


BESIDE_PEERS = (
    Measure(NATIVE_QUICK, on_each(starts.spawn_to_api, HUTCH, FIRECRACKER)
            + (Case("hutch, --no-seccomp", starts.spawn_to_api_unfiltered),
               Case("floor, filtered", partial(starts.api_floor, ("--filtered",))),
               Case("floor", partial(starts.api_floor, ()))),
            Figure("api", "Spawn to the API's first reply", "ms", (Target(0.6, PEER),))),
    Measure(AS_ROOT, on_each(starts.jailed_start, *starts.JAILED, starts.JAILED_FLOOR)
            + floor(partial(starts.floor, starts.FIRST_LINE)),
            Figure("start", "Spawn, through the jailer, to the guest's first line", "ms",
                   (HALF_OR_NEAR_THE_FLOOR,))),
    # Its first word takes the guest as many exits as a restored one's command and reply.
    Measure(NATIVE_QUICK, on_each(partial(snapshots.spawn_to_reply, 128), HUTCH, FIRECRACKER)
            + floor(partial(starts.floor, "expect started:")),
            Figure("restore", "Spawn to a restored guest's first reply", "ms",
                   (HALF_OR_NEAR_THE_FLOOR,))),
    Measure(NATIVE, on_each(memory.resident_memory, HUTCH, FIRECRACKER, QEMU_STRIPPED),
            Figure("memory", "Resident memory outside guest RAM", "KiB",
                   (Target(0.33, PEER), Target(1024))),
            Figure("anonymous", "The anonymous part of that memory", "KiB", (Target(256),))),
    Measure(NATIVE_SLOW, on_each(snapshots.full_time, HUTCH, FIRECRACKER),
            Figure("snapshot", "Full snapshot of 1 GiB, a tenth in use", "ms",
                   (Target(0.25, PEER),))),
    Measure(AS_ROOT_SLOW, on_each(starts.starts_per_second, *starts.JAILED, starts.JAILED_FLOOR)
            + floor(starts.floor_rate),
            Figure("rate", "Jailed starts, with every core busy", "1/s",
                   (Target(2, PEER, is_least=True),))),
    Measure(AS_ROOT_SLOWEST, on_each(starts.crowd, *starts.JAILED),
            Figure("crowd", f"Last start of {starts.CROWD:,} idle jailed VMs, to the first",
                   "times", (Target(2),)),
            Figure("crowd-memory", "The host's memory for each of them", "KiB")),
    Measure(COUNTED, on_each(boots.spawn_to_init, HUTCH, FIRECRACKER, QEMU_MICROVM, QEMU_STRIPPED)
            + peer_with_its_kernel(),
            Figure("boot", "Spawn to Linux init", "ms",
                   (Target(0.8, PEER), Target(0.4, QEMU_MICROVM.name),
                    Target(0.4, WITH_ITS_KERNEL)))),
    Measure(ON_HARDWARE, on_each(boots.instance_start_to_init, HUTCH, FIRECRACKER),
            Figure("instance-start", "InstanceStart to Linux init", "ms", (Target(125),))),
)

OF_SNAPSHOTS = (
    Measure(NATIVE_QUICK, tuple(Case(f"{mib} MiB", partial(snapshots.spawn_to_reply, mib, HUTCH))
                                for mib in (4096, 128)),
            Figure("restore-size", "Spawn to a restored guest's first reply, by its RAM", "ms",
                   (Target(1.5, "128 MiB"),))),
    Measure(NATIVE_SLOW,
            (Case("live", partial(snapshots.longest_wait, snapshots.Vm.save_live)),
             Case("full", partial(snapshots.longest_wait, snapshots.Vm.save)),
             Case("live, by pause_us", snapshots.reported_pause)),
            Figure("pause", "Longest wait for a guest that is being saved", "ms",
                   (Target(1 / 20, "full"),))),
    Measure(NATIVE_SLOW,
            tuple(Case(f"{dirty} MiB of {ram}", partial(snapshots.diff, ram, dirty))
                  for dirty, ram in ((16, 4096), (16, 128), (4, 4096), (64, 4096))),
            Figure("diff-time", "Time to save a diff, by what is dirty", "ms",
                   (Target(1.5, "16 MiB of 128"),)),
            Figure("diff-size", "Size of a diff, by what is dirty", "MiB",
                   (Target(1.01, "16 MiB of 128"),))),
    Measure(NATIVE_SLOW, (Case("hutch", snapshots.private_memory),),
            Figure("clones", f"Private memory of each of {snapshots.CLONES} idle clones", "KiB",
                   (Target(512),))),
)

OF_SANDBOXES = (
    Measure(COUNTED,
            (Case("run, warm", partial(sandboxes.run_true, ())),
             Case("run, cold", partial(sandboxes.run_true, ("--cold",))),
             Case("exec", sandboxes.exec_true),
             Case("fork of 1", partial(sandboxes.fork_per_child, 1)),
             Case("fork of 8, each", partial(sandboxes.fork_per_child, 8))),
            Figure("sandbox", "A warm hutch run, from start to exit", "ms",
                   (Target(0.2, "run, cold"), Target(15)))),
    Measure(LAB_SLOW, (Case("hutch", idle.costs),),
            Figure("idle", "Private memory of an idle warm Linux clone", "KiB", (Target(8192),)),
            Figure("idle-pss", "Pss of all of that sandbox's processes", "KiB"),
            Figure("idle-cpu", "Their CPU time", "µs/s"),
            Figure("idle-runs", "How often their threads run", "1/s")),
    Measure(COUNTED, (Case("audited", partial(audit.build_time, True)),
                      Case("not audited", partial(audit.build_time, False))),
            Figure("audit", f"Time for a build of {audit.PROCESSES} processes", "ms",
                   (Target(1.1, "not audited"),))),
    Measure(LAB,
            (Case("gateway", egress.through_gateway), Case("virtio-net", egress.over_virtio_net)),
            Figure("download", f"Time to download {egress.SIZE_MIB} MiB", "ms",
                   (Target(1.42, "virtio-net"),))),
    Measure(NATIVE_SLOW, costs(sandboxes.list_stopped, "sandboxes", 1000, 100),
            Figure("ls-time", "hutch ls, for each sandbox", "µs", (Target(1.2, "100 sandboxes"),)),
            Figure("ls-memory", "Peak memory of hutch ls", "KiB", (Target(1.2, "100 sandboxes"),))),
    Measure(LAB_SLOW, costs(sandboxes.copy_in, "MiB", 1024, 128),
            Figure("cp-time", "hutch cp into a sandbox, for each MiB", "µs",
                   (Target(1.5, "128 MiB"),)),
            Figure("cp-memory", "Peak memory of hutch cp", "KiB", (Target(1.2, "128 MiB"),))),
    Measure(LAB, on_mount_and_disk(mounts.unpack),
            Figure("unpack", "Time to unpack Linux's headers", "ms")),
    Measure(LAB, on_mount_and_disk(mounts.git_status),
            Figure("git-status", "Time of git status among Linux's headers", "ms")),
)

# By the name of each of their figures.
MEASURES = {figure.name: measure
            for measure in (*BESIDE_PEERS, *datapath.MEASURES, *OF_SNAPSHOTS, *OF_SANDBOXES,
                            *OF_GROWTH)
            for figure in measure.figures}
