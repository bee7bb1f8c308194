import csv
import io
import random
from pathlib import Path

import pytest

from paddle_fit import BadInput, Options
from paddle_fit.machine.describe import describe
from paddle_fit.machine.smi import parse_table
from tests.support.refusals import refused
from tests.support.sentences import has_message


def table(driver, *names, mode="Off"):
    rows = "".join(
        f"|{index:4}  {name:18}  {mode}  | 00000000:0{index}:00.0 Off |   N/A |\n"
        "| 30%   35C    P4    25W / 300W |  0MiB / 16160MiB |  0%  Default |\n"
        for index, name in enumerate(names)
    )
    return (
        f"Mon Mar  2 10:00:00 2026\n+---------+\n| NVIDIA-SMI 999.1  Driver Version: {driver}   |\n"
        f"| GPU  Name  Persistence-M| Bus-Id  Disp.A | Volatile Uncorr. ECC |\n{rows}"
        "| MIG devices:     |\n|  0    1   0   0  |     11MiB / 20096MiB | 42      0 |\n"
        "| Processes:       |\n|    0   N/A  N/A      1234    C+G   Tesla P4.exe     N/A      |\n"
    )


def query(driver, *names, model="N/A", persistence="N/A", attached=None):
    sections = "".join(
        f"GPU 00000000:0{index}:00.0\n    Product Name     : {name}\n"
        f"    Persistence Mode : {persistence}\n    Driver Model\n        Current  : {model}\n"
        "    vGPU Software Licensed Product\n        Product Name : NVIDIA Virtual Compute Server\n"
        for index, name in enumerate(names)
    )
    return (
        f"======NVSMI LOG======\n\nDriver Version   : {driver}\n\n"
        f"Attached GPUs    : {attached or len(names)}\n{sections}"
    )


def xml(driver, *names, model="N/A"):
    gpus = "".join(
        f"<gpu>\n\t<product_name>{name}</product_name>\n"
        f"\t<driver_model><current_dm>{model}</current_dm></driver_model>\n</gpu>\n"
        for name in names
    )
    return (
        '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n'
        f"<nvidia_smi_log>\n<driver_version>{driver}</driver_version>\n{gpus}</nvidia_smi_log>\n"
    )


def rows(driver, *names):
    return "".join(f"P4, {name}, 700.00, {driver}\n" for name in names)


def headed(driver, *names):
    return "pstate, name, power.limit [W], driver_version\n" + rows(driver, *names)


def listed(*names):
    return "".join(
        f"GPU {index}: {name} (UUID: GPU-{index}a)\n  MIG 1g.5gb Device 0: (UUID: MIG-{index}b)\n"
        for index, name in enumerate(names)
    )


def targets(text):
    Path("smi.txt").write_text(text, encoding="utf-8")
    return describe(Options(target=("smi.txt",), python_version="3.11")).targets


def machines(text):
    return "; ".join(
        " ".join(map(str, (*(gpu.capability for gpu in target.gpus), target.driver.version)))
        + (" windows" if target.platform == "windows" else " wsl" if target.system.wsl else "")
        for target in targets(text)
    )


COLLECTORS = {
    "cat": lambda host, text: text,
    "pdsh": lambda host, text: "".join(f"{host}: {line}\n" for line in text.splitlines()),
    "ansible": lambda host, text: f"{host} | CHANGED | rc=0 >>\n{text}",
    "one-line": lambda host, text: (
        f"{host} | CHANGED | rc=0 | (stdout) " + text.replace("\n", "\\n") + "\n"
    ),
    "pssh": lambda host, text: f"[1] 10:00:00 [SUCCESS] {host}\n{text}",
    "dshbak": lambda host, text: f"{'-' * 16}\n{host}\n{'-' * 16}\n{text}",
    "tail": lambda host, text: f"==> {host} <==\n{text}\n",
}


@pytest.mark.parametrize("collector", COLLECTORS)
@pytest.mark.parametrize("layout", [table, query, xml, rows, headed])
def test_several_hosts_are_several_machines_oldest_driver_first(layout, collector):
    collect = COLLECTORS[collector]
    text = collect("new", layout("560.35.03", "RTX A6000", "GRID T4-8Q"))
    text += collect("old", layout("418.87.01", "Tesla P40"))
    assert machines(text) == "6.1 418.87.01; 8.6 7.5 560.35.03"
    assert targets(text)[0].label == f"smi.txt ({'machine 2' if collector == 'cat' else 'old'})"


READ = [
    ("pstate, name, driver_version\nP4, NVIDIA L4, 535.54.03\n", "8.9 535.54.03"),
    ("name, compute_cap\nGraphics Device, 9.0\nTesla P40, [N/A]\n", "9.0 6.1 None"),
    ("compute_cap, driver_version\n8.6, 535.54.03\n", "8.6 535.54.03"),
    ("name, power.draw [W]\nNVIDIA H100 PCIe, 345.67\n", "9.0 None"),
    ("NVIDIA H100 PCIe, 700.00\n", "9.0 None"),
    ("Tesla T4, 418.67, 70.00 W, 3060\n", "7.5 418.67"),
    ("Tesla T4, 560.35.03\nTesla T4, 418.67\n", "7.5 418.67; 7.5 560.35.03"),
    (
        "$ nvidia-smi --query-gpu=name,power.draw,driver_version --format=csv,noheader,nounits\n"
        "NVIDIA H200, 520.61, 572.83\n$\n",
        "9.0 572.83",
    ),
    ("GPUs;;\n;;\nName;Driver Version;compute_cap\nNVIDIA H20;576,8;9\n", "9.0 576.80"),
    ('"name, driver_version"\n"Tesla T4, 470.57.02"\n', "7.5 470.57.02"),
    ("host,name,driver_version\na,T4,470.57.02\nb,P4,470.57.02\n", "7.5 470.57.02; 6.1 470.57.02"),
    ("name, driver_model.current\nTesla T4, TCC\n", "7.5 None windows"),
    (table("551.86", "NVIDIA RTX A4000", mode="WDDM"), "8.6 551.86 windows"),
    (table("340.29", "GeForce GTX 980", mode="N/A"), "5.2 340.29"),
    (table("610.43.03", "NVIDIA B200").replace("Driver V", "KMD V"), "10.0 610.43.03"),
    (query("551.86", "Tesla T4", model="TCC"), "7.5 551.86 windows"),
    (query("551.86", "Tesla T4", model="WDDM", persistence="Enabled"), "7.5 551.86 wsl"),
    (xml("551.86", "Tesla T4", model="WDDM"), "7.5 551.86 windows"),
    (listed("NVIDIA A30", "TITAN X (Pascal)"), "8.0 6.1 None"),
    (listed("NVIDIA A30") + listed("Tesla P4"), "8.0 None; 6.1 None"),
    (table("470.86", "NVIDIA GeForce ...") + listed("NVIDIA GeForce RTX 3090"), "8.6 470.86"),
    (table("470.86", "Tesla T4") + headed("418.67", "Tesla P4"), "6.1 418.67; 7.5 470.86"),
    (table("470.86", "Tesla T4") * 3, "7.5 470.86"),
    (
        "a: Tesla T4, 470.86\nb: Tesla P4, 418.67\na: NVIDIA A2, 470.86\n",
        "6.1 418.67; 7.5 8.6 470.86",
    ),
]


@pytest.mark.parametrize(("text", "expected"), READ)
def test_output_is_read_by_its_header_and_structure(text, expected):
    assert machines(text) == expected


def test_any_columns_in_any_order_and_dialect():
    fields = {
        "name": "RTX A6000",
        "driver_version": "551.86",
        "pstate": "P6",
        "power.draw [W]": "432.10",
        "power.limit [W]": "700.00",
        "vbios_version": "94.02.5C.00.02",
        "inforom.oem": "2.0",
        "memory.total [MiB]": "4090",
    }
    chance = random.Random(5)
    for _ in range(60):
        header = ["name", "driver_version", *chance.sample(list(fields)[2:], chance.randrange(7))]
        chance.shuffle(header)
        text = io.StringIO()
        quoting = chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        writer = csv.writer(text, delimiter=chance.choice(",;\t|"), quoting=quoting)
        writer.writerows([header, [fields[name] for name in header]])
        assert machines(text.getvalue()) == "8.6 551.86", text.getvalue()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NVIDIA H200, 520.61, 572.83\n", ("machine.ambiguous-column", "520.61", "572.83")),
        ("Tesla T4, 470.86, 7.5\nMystery, 8.6\n", ("machine.unnamed-row", "Mystery, 8.6")),
        ("Tesla T4, 2.0\n", ("machine.doubtful-capability", "Tesla T4")),
        ("Tesla T4, 470.86\nMystery, 470.86\n", ("machine.unknown-gpu", "Mystery")),
        ("name, driver_version\nTesla T4, 470.86\nTesla P4\n", ("machine.ragged-row",)),
        ("name, driver_version\nTesla T4, 470.86\n[N/A], 470.86\n", ("machine.nameless-gpu",)),
        ("name;compute_cap\nTesla T4;07. Mai\n", ("machine.cell-is-no-capability",)),
        ("name;driver_version\nTesla T4;4705702\n", ("machine.cell-is-no-driver",)),
        (table("470.86", "Tesla T4", "ERR!"), ("machine.nameless-gpu",)),
        (
            table("470.86", "Tesla T4") + table("418.67"),
            ("machine.driver-without-gpu", "machine 2", "418.67"),
        ),
        (query("470.86", "Tesla T4") + "GPU 00000000:09:00.0\n", ("machine.nameless-gpu",)),
        (xml("470.86", "Tesla T4")[:-30], ("machine.damaged-xml",)),
        (
            listed("Tesla T4") + "Unable to determine the device handle for gpu 0000:02:00.0: Lost",
            ("machine.host-failed", "Unable to determine"),
        ),
        (
            "Tesla T4, 470.86\n" * 3 + "me@b: Permission denied (publickey).\n",
            ("machine.host-failed", "Permission denied"),
        ),
        (
            "a: Tesla T4, 470.86\nb: Permission denied\n",
            ("machine.host-failed", ": b ", "Permission"),
        ),
        (
            "a | CHANGED | rc=0 >>\nTesla T4\nb | UNREACHABLE! => {\n}\n",
            ("machine.host-failed", ": b "),
        ),
    ],
)
def test_what_is_ambiguous_or_incomplete_is_refused(text, expected):
    with refused(*expected):
        targets(text)


@pytest.mark.parametrize(
    ("text", "note", "fields"),
    [
        (
            query("470.86", "Tesla T4", attached=4),
            "machine.some-gpus-shown",
            {"shown": "1", "attached": "4"},
        ),
        ("Tesla T4, 470.86\n", "machine.assumed-driver", {"driver": "470.86"}),
    ],
)
def test_what_is_in_doubt_is_said(fit, text, note, fields):
    Path("smi.txt").write_text(text)
    result = fit("resolve --offline --json --target smi.txt --python-version 3.11 --paddle 2.6.2")
    assert has_message(result.json["notes"][0], note, **fields)


def test_damaged_output_is_read_or_refused_but_never_crashes():
    chance = random.Random(7)
    refusals = 0
    for _ in range(300):
        text = chance.choice(READ)[0] + chance.choice(READ)[0]
        start, end = sorted(chance.sample(range(len(text)), 2))
        text = text[:start] + chance.choice(['"', ",", ";", "\0", "\t", "|", "٣", ""]) + text[end:]
        parse_table(text)
        try:
            assert all(target.gpus for target in targets(text))
        except BadInput:
            refusals += 1
    assert 0 < refusals < 300


def test_one_build_is_chosen_for_all_the_hosts_of_a_file(fit):
    Path("fleet").write_text("a: NVIDIA L4, 580.65.06\nb: Tesla T4, 470.57.02\n")
    result = fit("resolve --offline --json --target fleet --python-version 3.11").json
    assert (len(result["targets"]), result["build"]["cuda"]) == (2, "11.8")


def test_hosts_that_are_alike_share_a_target():
    text = "a: Tesla T4, 470.57.02\nb: Tesla P4, 470.57.02\nc: Tesla T4, 470.57.02\n"
    assert [target.label for target in targets(text)] == ["smi.txt (a and c)", "smi.txt (b)"]
