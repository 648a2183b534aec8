"""The commands that harness/trials.py strikes, each with what must exist before it."""

from dataclasses import dataclass, field

from harness.faults import Fault, Moment
from harness.trials import StandIn


@dataclass(eq=False)
class Scenario:
    """
    The command makes the entry `subject`, or if that `holds` nothing removes it, and leaves all
    others as they are. The sandbox `base` is a clone of `old` that has written a second chapter.
    """
    command: list
    subject: str = ""
    holds: object = None
    needs_base: bool = False
    prepare: object = None
    variables: dict = field(default_factory=dict)
    # What it printed and left when nothing went wrong.
    output: str = ""
    descriptions: dict = field(default_factory=dict)


def deepen(world):
    """Leaves the snapshot `deep` on three layers, and `base` on four."""
    world.hutch.check("snapshot", "base", "deep")
    world.entries["snapshots/deep"] = 2
    world.write("base")


def deepen_and_crash(world):
    deepen(world)
    world.kill_keeper("base")


def cut_snapshot(world):
    """Leaves `base` stopped, with a new top layer that its monitor had not yet moved to."""
    outcome = world.injector.strike(["snapshot", "base", "cut"],
                                    Moment(Fault.KILL, "fc_api", "pwritev", 1))
    assert outcome.came and (world.hutch.home / "sandboxes/base/4-4.layer").stat().st_size
    world.hutch.check("stop", "base")


def deepen_and_remove(world):
    deepen(world)
    world.hutch.check("rm", "base")
    del world.entries["sandboxes/base"]


NEW = ["--name", "new", "--label", "key=value", "--allow", "host.example"]
FEW_LAYERS = {"HUTCH_LAYERS_MAX": "4"}

SCENARIOS = {
    "create": Scenario(["create", *NEW, *StandIn.SIZE], "sandboxes/new", 0),
    "create_with_no_cache": Scenario(["create", *NEW, *StandIn.SIZE], "sandboxes/new", 0,
                                     prepare=lambda world: world.hutch.empty_cache()),
    "create_from_a_snapshot": Scenario(["create", *NEW, "--snapshot", "old", "-eKEY=value"],
                                       "sandboxes/new", 1),
    "create_with_a_mount": Scenario(["create", *NEW, "--snapshot", "old", "--mount={}/old:/old"],
                                    "sandboxes/new", 1),
    "snapshot": Scenario(["snapshot", "base", "new"], "snapshots/new", 2, needs_base=True),
    "snapshot_that_merges": Scenario(["snapshot", "base", "new"], "snapshots/new", 3, True, deepen,
                                     FEW_LAYERS),
    "fork": Scenario(["fork", "base", *NEW], "sandboxes/new", 2, needs_base=True),
    "start_that_merges": Scenario(["start", "base"], "", None, True, deepen_and_crash, FEW_LAYERS),
    "start_after_a_cut_snapshot": Scenario(["start", "base"], "", None, True, cut_snapshot),
    "merge": Scenario(["snapshots", "merge", "deep"], "", None, True, deepen_and_remove),
    "rm": Scenario(["rm", "base"], "sandboxes/base", needs_base=True),
    "rm_of_a_snapshot": Scenario(["snapshots", "rm", "old"], "snapshots/old", needs_base=True),
}

# These need no guest.
IMAGE_SCENARIOS = {
    "import_of_an_archive": Scenario(["image", "import", "{}/new.tar", "tiny"], "images/tiny",
                                     b"new"),
    "import_of_a_directory": Scenario(["image", "import", "{}/new", "tiny"], "images/tiny", b"new"),
    "rm_of_an_image": Scenario(["image", "rm", "tiny"], "images/tiny"),
}
