"""The config file and the metadata file, as people and their editors save them."""

import json
import re
import shutil
import subprocess

import pytest

from harness.bare import BARE_KERNEL
from harness.monitor import DEADLINE_S, VMM

CONFIG = """{
  "boot-source": {
    "kernel_image_path": "mes noyaux/noyau d'été",
    "boot_args": "bare=\\"cmdline\\""
  },
  "drives": [
    {
      "drive_id": "data",
      "path_on_host": "mes noyaux/données à part",
      "is_root_device": false,
      "cache_type": "Unsafe",
      "rate_limiter": {"ops": {"size": 0, "refill_time": 0}}
    }
  ],
  "machine-config": {
    "vcpu_count": 1,
    "mem_size_mib": 64
  }
}
"""

EDITORS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
}
FLAGS = ["--config-file", "--metadata"]


def edited(old, new):
    assert CONFIG.count(old) == 1
    return CONFIG.replace(old, new)


@pytest.fixture
def save(tmp_path):
    """Writes a file beside those that CONFIG names."""
    (tmp_path / "mes noyaux").mkdir()
    shutil.copy(BARE_KERNEL, tmp_path / "mes noyaux/noyau d'été")
    (tmp_path / "mes noyaux/données à part").write_bytes(bytes(512))

    def save(data):
        path = tmp_path / "ma machine préférée.json"
        path.write_bytes(data)
        return path

    return save


def run(flag, path):
    return subprocess.run([VMM, "--api-sock", "s", flag, path], cwd=path.parent, text=True,
                          capture_output=True, stdin=subprocess.DEVNULL, timeout=DEADLINE_S)


def refusal(flag, path):
    result = run(flag, path)
    assert result.returncode == 1 and path.name in result.stderr
    return result.stderr


@pytest.mark.kvm
@pytest.mark.parametrize("editor", EDITORS)
def test_config_with_spaces_and_accents_boots_without_a_warning(save, editor):
    result = run("--config-file", save(EDITORS[editor](CONFIG)))
    assert (result.returncode, result.stderr) == (0, "")
    assert "cmdline:" in result.stdout and "unknown" not in result.stdout


@pytest.mark.parametrize("editor", EDITORS)
def test_metadata_file_is_read_as_it_was_written(spawn_monitor, save, editor):
    monitor = spawn_monitor("--metadata", save(EDITORS[editor](CONFIG)))
    assert monitor.get("/mmds") == json.loads(CONFIG)


@pytest.mark.parametrize("flag", FLAGS)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_is_named(save, flag, encoding):
    assert "in UTF-16, and must be in UTF-8" in refusal(flag, save(CONFIG.encode(encoding)))


@pytest.mark.parametrize("flag", FLAGS)
def test_accent_in_another_encoding_gets_its_line(save, flag):
    message = refusal(flag, save(CONFIG.encode("cp1252")))
    assert "line 3," in message and "not in UTF-8" in message


@pytest.mark.parametrize("flag", FLAGS)
@pytest.mark.parametrize("editor", EDITORS)
@pytest.mark.parametrize("old, new, line, cause", [
    ("64", "64,", 18, "trailing comma, on line 17"),
    ("    }\n  ]", "    },\n  ]", 14, "trailing comma, on line 13"),
    ("64", "64 // enough", 17, "no comments"),
    ("64", "/* MiB */ 64", 17, "no comments"),
    ('{\n  "boot', '# mine\n{\n  "boot', 1, "no comments"),
    ("\n}\n", "\n}\n// the end\n", 20, "no comments"),
    ("d'été\",", "d'été/", 3, "kernel_image_path"),
    ("false", "False", 10, "'False'"),
    ("noyaux/données", "noyaux\\données", 9, "backslash"),
    ('"Unsafe"', "“Unsafe”", 11, "cache_type"),
    ("1,", "1", 17, "mem_size_mib"),
    ("64", "064", 17, "mem_size_mib"),
    ("64", '64, "vcpu_count": 2', 17, "'vcpu_count': duplicate"),
    ("\n}\n", "\n}\n{}\n", 20, "end of file expected"),
])
def test_broken_json_gets_its_line_and_cause(save, flag, editor, old, new, line, cause):
    message = refusal(flag, save(EDITORS[editor](edited(old, new))))
    assert f"at line {line}," in message and cause in message


@pytest.mark.parametrize("old, new, cause", [
    ("64", '"64"', "machine-config.mem_size_mib must be an integer, not a string"),
    ("64", "64.5", "machine-config.mem_size_mib must be an integer"),
    ('"size": 0', '"size": "0"', "drives[0].rate_limiter.ops.size must be an integer"),
    ("false", '"false"', "drives[0].is_root_device must be a boolean, not a string"),
    ("Unsafe", "unsafe", "drives[0].cache_type must be one of Unsafe, Writeback, not 'unsafe'"),
    ("vcpu_count", "VCPU_count", "unknown field 'machine-config.VCPU_count'; the fields are vcpu"),
    ("cache_type", "cache-type", "unknown field 'drives[0].cache-type'"),
    ("boot_args", "bootargs", "unknown field 'boot-source.bootargs'"),
    ("refill_time", "refill", "missing field 'drives[0].rate_limiter.ops.refill_time'"),
    ("boot-source", "Boot-Source", "missing key 'boot-source'"),
])
def test_wrong_field_is_named(save, old, new, cause):
    assert cause in refusal("--config-file", save(edited(old, new).encode()))


@pytest.mark.kvm
@pytest.mark.parametrize("logger", [None, {"level": "Error"}, {"log_path": "log"},
                                    {"module": "devices/"}], ids=str)
@pytest.mark.parametrize("old, new, name", [
    ("machine-config", "Machine-Config", "Machine-Config"),
    ('"size": 0', '"size": 0, "one_time_brust": 1', "drives[0].rate_limiter.ops.one_time_brust"),
])
def test_what_firecracker_skips_gets_one_warning_wherever_the_log_is(save, logger, old, new, name):
    config = json.loads(edited(old, new)) | {"logger": logger}
    result = run("--config-file", save(json.dumps(config).encode()))
    assert result.returncode == 0
    assert (result.stdout + result.stderr).count(f"'{name}' is unknown, and has no effect") == 1


@pytest.mark.kvm
def test_drive_that_was_copied_with_its_id_gets_a_warning(save):
    config = json.loads(CONFIG)
    first = config["drives"][0]
    config["drives"] += [first, first | {"drive_id": "other"}]
    result = run("--config-file", save(json.dumps(config).encode()))
    assert result.returncode == 0
    assert re.findall(r"(\S+) has the id of an earlier one", result.stdout) == ["drives[1]"]
