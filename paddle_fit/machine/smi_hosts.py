"""Saved nvidia-smi output of any layout, from one host or many, as one report for each machine."""

from __future__ import annotations

import re
from collections import Counter

from paddle_fit.errors import BadInput
from paddle_fit.machine.smi import Report, parse_text, parse_xml
from paddle_fit.machine.smi_csv import parse_csv
from paddle_fit.model.message import Message
from paddle_fit.model.target import Driver
from paddle_fit.text import last_lines, listing, one_line, printable

# pdsh, clush and srun --label.
_PREFIX = r" {0,8}(?!(?i:warning):)([\w.@-]{1,253}):(?: |$)(.*)"
_HEADING = r"""(?mx)
    ^(\S+)\ \|\ (?:CHANGED|SUCCESS|FAILED|UNREACHABLE)  # ansible
    (?:\ \|\ rc=\d+\ (?:>>|\|\ \(stdout\)))?
  | ^\[\d+\]\ [\d:]{8}\ \[(?:SUCCESS|FAILURE)\]\ (\S+)  # pssh
  | ^-{8,20}\n(\S+)(?:\ \(\d+\))?\n-{8,20}$  # dshbak, clush -b
  | ^==>\ (.+)\ <==$  # head, tail
"""
_FAILURE = (
    r"(?i)Unable to determine the device handle|NVIDIA-SMI has failed|Failed to initialize NVML"
    r"|No devices were found|nvidia-smi: (?:command )?not found|\bssh: (?:connect to|Could not)"
    r"|: Permission denied|Host key verification failed|Connection (?:closed|reset) by"
    r"|ssh exited with exit code|srun: error: "
)


def _cleaned(text: str) -> str:
    """Tabs stay, since they may separate columns."""
    lines = text.replace("\xa0", " ").splitlines()
    return "\n".join("\t".join(map(printable, line.split("\t"))).rstrip(" ") for line in lines)


def _by_host(text: str) -> list[tuple[str, str]]:
    """Each host's text. Text that no host owns has an empty name."""
    headings = list(re.finditer(_HEADING, text))
    if headings:
        ends = [heading.start() for heading in headings] + [len(text)]
        return [("", text[: ends[0]])] + [
            # ansible --one-line escapes the newlines.
            (next(filter(None, heading.groups())), text[heading.end() : end].replace("\\n", "\n"))
            for heading, end in zip(headings, ends[1:])
        ]
    hosts: dict[str, list[str]] = {"": []}
    lines = [line for line in text.splitlines() if line.strip()]
    for line in lines:
        prefixed = re.fullmatch(_PREFIX, line)
        hosts.setdefault(prefixed[1] if prefixed else "", []).append(
            prefixed[2] if prefixed else line
        )
    if len(hosts[""]) * 2 > len(lines):
        return [("", text)]
    return [(host, "\n".join(own)) for host, own in hosts.items()]


def _same_machine(a: Report, b: Report) -> bool:
    """Whether two outputs agree in all that both show, as a table and the ``-L`` after it do."""

    def alike(one: str, other: str) -> bool:
        cut = [name[:-3] for name in (one, other) if name.endswith("...")]
        return one == other or any(one.startswith(each) and other.startswith(each) for each in cut)

    if not (a.gpus and b.gpus):
        return False
    return (
        a.host == b.host
        and (a.driver.version == b.driver.version or None in (a.driver.version, b.driver.version))
        and (a.driver.cuda == b.driver.cuda or None in (a.driver.cuda, b.driver.cuda))
        and len(a.gpus) == len(b.gpus)
        and all(
            alike(x.name, y.name)
            and (x.capability == y.capability or None in (x.capability, y.capability))
            for x, y in zip(a.gpus, b.gpus)
        )
    )


def _combined(a: Report, b: Report) -> Report:
    return Report(
        [y if x.name.endswith("...") or y.capability else x for x, y in zip(a.gpus, b.gpus)],
        Driver(a.driver.version or b.driver.version, a.driver.cuda or b.driver.cuda),
        a.driver_model or b.driver_model,
        a.persistence or b.persistence,
        a.host,
        tuple(dict.fromkeys((*a.notes, *b.notes))),
    )


def _outputs(text: str) -> list[Report]:
    reports = [*parse_text(text), *(parse_xml(text) if "<nvidia_smi_log>" in text else ())]
    if reports:
        # Only lines that cannot belong to those layouts may be a query's.
        text = "\n".join(
            line
            for line in text.splitlines()
            if "," in line and not re.search(r"\||: |</|^\s*\"[^\"]*\",$", line)
        )
    machines: list[Report] = []
    for report in (*reports, *parse_csv(text)):
        if machines and _same_machine(machines[-1], report):
            report = _combined(machines.pop(), report)
        machines.append(report)
    return machines


def parse_output(text: str) -> list[Report]:
    """Refuses a host that failed, since a build chosen without it may not run on it."""
    reports = []
    for host, own in _by_host(_cleaned(text)):
        host = one_line(host, 100)
        failure = next((line for line in own.splitlines() if re.search(_FAILURE, line)), "")
        found = [] if failure else _outputs(own)
        if failure or (host and not found):
            raise BadInput(
                Message(
                    "machine.host-failed",
                    host=host or Message("machine.a-machine"),
                    said=last_lines(failure or own.rstrip("}\n "), 1)
                    or Message("machine.no-output"),
                )
            )
        reports += [report._replace(host=report.host or host) for report in found]
    return reports


def merge_alike(reports: list[Report]) -> list[Report]:
    """One report for each kind of machine, which names all its hosts: a cluster has few kinds."""
    outputs = Counter(report.host for report in reports)
    kinds: dict[object, tuple[Report, list[str]]] = {}
    for number, report in enumerate(reports, 1):
        gpus = tuple((gpu.name, gpu.capability) for gpu in report.gpus)
        kind = (gpus, report.driver, report.windows, report.wsl, report.notes)
        host = f"{report.host} machine {number}" if outputs[report.host] > 1 else report.host
        kinds.setdefault(kind, (report, []))[1].append(host.strip())
    return [report._replace(host=listing(filter(None, hosts))) for report, hosts in kinds.values()]
