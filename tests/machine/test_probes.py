import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from paddle_fit import Options
from paddle_fit.machine import system
from paddle_fit.machine.describe import describe
from tests.support.systems import only_on_linux


def cache_of(*entries):
    start, table, strings = 48 + 24 * len(entries), b"", b""
    for flags, name, path in entries:
        at = start + len(strings)
        table += struct.pack("=iIIIQ", flags, at, at + len(name) + 1, 0, 0)
        strings += f"{name}\0{path}\0".encode()
    header = struct.pack("=II20x", len(entries), len(strings))
    return b"glibc-ld.so.cache1.1" + header + table + strings


@only_on_linux("needs glibc")
@pytest.mark.skipif(not os.path.exists("/sbin/ldconfig"), reason="needs glibc")
def test_the_loaders_cache_is_read_as_ldconfig_prints_it():
    lines = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    printed = re.findall(r"\t(\S+) \(libc6,(?:x86-64|AArch64)[^)]*\) => (.+)", lines)
    found = system.parse_loader_cache(Path(system.LOADER_CACHE).read_bytes())
    assert "libc.so.6" in found and found == dict(reversed(printed))


@pytest.mark.parametrize("before", [b"", b"ld.so-1.7.0\0" + struct.pack("=I12x4x", 1)])
def test_the_first_64_bit_entry_wins_and_a_cut_cache_is_empty(before):
    data = before + cache_of((3, "a.so", "/32"), (0x303, "a.so", "/1"), (0x303, "a.so", "/2"))
    assert system.parse_loader_cache(data) == {"a.so": "/1"}
    assert not any(system.parse_loader_cache(data[:size]) for size in range(len(data)))


def test_our_own_interpreter_is_started_only_to_look_inside_it(monkeypatch):
    commands, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda c, **k: commands.append(c) or popen(c, **k))
    options = Options(python=sys.executable, gpu=("T4",), driver="12.6")
    spared = describe(options)
    assert "probe_python" not in str(commands)
    asked = describe(options, with_environment=True)
    assert str(commands).count("probe_python") == 1
    assert spared.targets == asked.targets
    assert spared.environment._replace(sys_path=()) == asked.environment._replace(sys_path=())


def test_a_described_machine_loads_nothing_that_probes():
    code = (
        "import sys; before = set(sys.modules); from paddle_fit.machine.describe import describe;"
        "from paddle_fit import Options;"
        "describe(Options(python_version='3.11', gpu=('T4',), driver='12.6'));"
        "print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "paddle_fit.machine.describe" in loaded
    assert not {"subprocess", "shutil", "paddle_fit.machine.system"} & set(loaded)
