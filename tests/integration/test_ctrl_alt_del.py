"""SendCtrlAltDel."""

import pytest

from harness.linux import BOOT_ARGS

PRESS = {"action_type": "SendCtrlAltDel"}


@pytest.mark.kvm
@pytest.mark.aarch64
def test_machine_with_no_keyboard_refuses_by_name(bare):
    assert "SendCtrlAltDel" in bare.boot().request("PUT", "/actions", PRESS).fault


@pytest.mark.kvm
@pytest.mark.x86_64
def test_keys_that_are_unread_survive_a_snapshot(spawn_bare, snapshots):
    guest = spawn_bare().boot()
    guest.put("/actions", PRESS)
    assert guest.run("in", 0x60) == [0x14]
    clone = snapshots("a").take(guest).load(spawn_bare())
    assert [clone.run("in", 0x60)[0] for _ in range(3)] == [0x11, 0xE0, 0x71]
    assert not clone.run("in", 0x64)[0] & 1


@pytest.mark.linux
@pytest.mark.x86_64
@pytest.mark.parametrize("arguments", [
    BOOT_ARGS,
    f"{BOOT_ARGS} i8042.noaux i8042.nomux i8042.dumbkbd",
], ids=["probed", "as-by-default"])
def test_linux_shuts_down_in_order(boot_linux, arguments):
    guest = boot_linux(boot_source={"boot_args": arguments})
    guest.check("until ls -l /proc/1/fd | grep -q event0; do sleep 0.1; done")
    with guest.spawn("trap 'echo told to end >/dev/console; exit' TERM; "
                     "echo waiting >/dev/console; sleep 1000 & wait"):
        guest.monitor.wait_for_console("waiting")
        guest.monitor.put("/actions", PRESS)
        assert guest.monitor.wait() == 0
    assert "told to end" in guest.monitor.console
