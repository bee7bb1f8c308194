"""Reading nvidia-smi's own layouts: its table, ``-L``, ``-q`` and ``-q -x``."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from paddle_fit.errors import BadInput
from paddle_fit.model.message import Message
from paddle_fit.model.target import Driver
from paddle_fit.model.versions import optional_dotted

SAVE_AGAIN = Message("machine.save-again")
WINDOWS_MODELS = ("WDDM", "TCC", "MCDM")
_VERSION = r"\d{1,4}(?:\.\d{1,3}){1,2}"
_BUS_ID = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.\d"
_MODE = r"On|Off|WDDM|TCC|MCDM"
# Items are not tied to the start of a line: pasted output gains prefixes and loses its spacing.
_ITEM = rf"""(?aix)
    (?<!Guest\ )(?<!Host\ )(?:Driver|KMD)\ Version\ *:\ *(?P<driver>{_VERSION})
  | CUDA\ (?:UMD\ )?Version\ *:\ *(?P<cuda>{_VERSION})
  | Attached\ GPUs\ *:\ *(?P<attached>\d{{1,4}})
  | \bGPU\ (?P<section>{_BUS_ID})(?!:)
  # A vGPU guest's licence has a "Product Name" too.
  | Licensed\ Product\W{{1,80}}Product\ Name
  | Product\ Name\ *:\ *(?P<product>[^\n"]*)
  | Persistence\ Mode\ *:\ *(?P<persistence>Enabled|Disabled)
  | Current\ *:\ *(?P<model>WDDM|TCC|MCDM)
  | \bGPU\ (?P<listed>\d{{1,3}}):\ (?P<listed_name>[^\n]{{1,100}}?)\ \(UUID
  # Rows of processes and of MIG devices start with a GPU's index too, but have no mode or bus id.
  | \|\ {{0,8}}(?P<row>\d{{1,3}})\.?\ +(?P<row_cell>[^|\n]{{1,100}})
    (?:(?:(?<=\ On)|(?<=\ Off)|(?<=WDDM)|(?<=TCC)|(?<=MCDM))\*?\ {{0,8}}(?=\|)
      |(?=\|\ {{0,8}}(?:{_BUS_ID}|N/A|ERR!)))
"""


class SeenGpu(NamedTuple):
    name: str
    capability: str | None = None
    uuid: str = ""


class Report(NamedTuple):
    """What one machine showed."""

    gpus: list[SeenGpu]
    driver: Driver = Driver()
    driver_model: bool = False
    """Whether a GPU has one of ``WINDOWS_MODELS``, which Windows and WSL both show."""
    persistence: bool = False
    """Whether a GPU has a persistence mode, which only Linux and WSL show."""
    host: str = ""
    notes: tuple[Message, ...] = ()

    @property
    def windows(self) -> bool:
        return self.driver_model and not self.persistence

    @property
    def wsl(self) -> bool:
        return self.driver_model and self.persistence


def _starts_another(item: re.Match[str], earlier: list[re.Match[str]]) -> bool:
    """Outputs that were joined start again with a driver, a GPU's index or another layout."""
    if item["driver"]:
        return any(
            each["driver"] not in (None, item["driver"])
            or each["product"]
            or each["row"]
            or each["listed"]
            for each in earlier
        )
    for layout, others in (("row", ("listed", "product")), ("listed", ("row", "product"))):
        if item[layout]:
            return any(
                int(each[layout] or -1) >= int(item[layout]) or any(each.group(*others))
                for each in earlier
            )
    return False


def _report(items: list[re.Match[str]]) -> Report:
    names: list[str] = []
    values: dict[str, str] = {}
    for item in items:
        values.update((key, value) for key, value in item.groupdict().items() if value)
        if item["section"]:
            names.append("")
        elif item["product"]:
            if names[-1:] == [""]:
                names.pop()
            names.append(item["product"])
        elif item["listed"]:
            names.append(item["listed_name"])
        elif item["row"]:
            name, _, mode = item["row_cell"].rstrip("* ").rpartition(" ")
            has_mode = re.fullmatch(f"(?i){_MODE}|N/A|ERR!", mode)
            names.append(name if has_mode else item["row_cell"])
            if mode.upper() in WINDOWS_MODELS:
                values["model"] = mode
    return _assemble(names, values)


def _assemble(names: list[str], values: dict[str, str]) -> Report:
    attached = int(values.get("attached", 0))
    partial = attached > len(names)
    return Report(
        [SeenGpu(name.strip()) for name in names],
        Driver(optional_dotted(values.get("driver")), optional_dotted(values.get("cuda"))),
        driver_model="model" in values,
        persistence="persistence" in values,
        notes=(Message("machine.some-gpus-shown", shown=len(names), attached=attached),) * partial,
    )


def parse_text(text: str) -> list[Report]:
    """One report for each table, ``-L`` list or ``-q`` log."""
    outputs: list[list[re.Match[str]]] = []
    for item in re.finditer(_ITEM, text.replace("\t", " ")):
        if not outputs or _starts_another(item, outputs[-1]):
            outputs.append([])
        outputs[-1].append(item)
    return [report for report in map(_report, outputs) if report.gpus or report.driver != Driver()]


def parse_table(text: str) -> Report:
    """All that the fragments in a log show, taken as one machine."""
    reports = parse_text(text)
    return Report(
        [gpu for report in reports for gpu in report.gpus],
        next((report.driver for report in reports if report.driver != Driver()), Driver()),
        driver_model=any(report.windows for report in reports),
    )


def parse_xml(text: str) -> Iterator[Report]:
    from xml.etree import ElementTree

    # Starting at the root element leaves out the DOCTYPE, and with it any entity.
    for document in text.split("<nvidia_smi_log>")[1:]:
        body, end, _ = document.partition("</nvidia_smi_log>")
        try:
            root = ElementTree.fromstring(f"<nvidia_smi_log>{body}{end}")
        except ElementTree.ParseError as fault:
            raise BadInput(Message("machine.damaged-xml", fault=fault), SAVE_AGAIN) from None
        wanted = {
            "driver": (("kmd_version", "driver_version"), _VERSION),
            "cuda": (("cuda_umd_version", "cuda_version"), _VERSION),
            "attached": (("attached_gpus",), r"\d{1,4}"),
            "model": (("gpu/driver_model/current_dm",), "|".join(WINDOWS_MODELS)),
            "persistence": (("gpu/persistence_mode",), "Enabled|Disabled"),
        }
        values = {
            key: found[0]
            for key, (paths, pattern) in wanted.items()
            for path in paths
            if (found := re.match(pattern, root.findtext(path, "").strip()))
        }
        yield _assemble([gpu.findtext("product_name", "") for gpu in root.findall("gpu")], values)
