"""Reading ``nvidia-smi --query-gpu``: by its header, or else by what whole columns hold."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Sequence

from paddle_fit.errors import BadInput
from paddle_fit.machine.gpu_names import gpus_named
from paddle_fit.machine.smi import WINDOWS_MODELS, Report, SeenGpu
from paddle_fit.model.message import Message
from paddle_fit.model.target import Driver
from paddle_fit.model.versions import Dotted, dotted
from paddle_fit.text import one_line

Row = list[str]
_WITH_HEADER = Message("machine.save-with-header")
_ALIASES = {
    "gpu_name": "name",
    "product_name": "name",
    "gpu_uuid": "uuid",
    "driver": "driver_version",
    "kmd_version": "driver_version",
    "compute_capability": "compute_cap",
    **dict.fromkeys(("hostname", "host_name", "node", "machine", "server"), "host"),
}
_FIELDS = ("name", "driver_version", "compute_cap")
_NO_VALUE = r"(?i)\[?(N/A|Not Supported|Unknown Error|Insufficient Permissions)?\]?"
_VENDOR = r"(?i)(nvidia|geforce|tesla|quadro|titan|grid)[ _].*\d|(nvidia )?graphics device"
_FIRST_QUERY_DRIVER = 319  # The branch that brought --query-gpu.


def _cells(line: str) -> Row:
    unquoted = re.sub(r'"[^"]*"', "", line)
    separator = max(";\t,|", key=unquoted.count)
    if separator in unquoted:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = re.split(r" {2,}", line.strip())
    cells = [" ".join(cell.strip(" \t\"',").split()) for cell in cells]
    filled = list(filter(None, cells))
    # A spreadsheet that expected semicolons keeps each line whole, in its first column.
    return _cells(filled[0]) if len(filled) == 1 and "," in filled[0] else cells


def _header(row: Row) -> Row | None:
    words = [cell.partition("[")[0].strip("# ").lower().replace(" ", "_") for cell in row]
    header = [_ALIASES.get(word, word) for word in words]
    return header if set(header) & set(_FIELDS) else None


def _capabilities_of(name: str) -> set[str]:
    return {str(gpu.capability) for gpu in gpus_named(name[:100])}


def _is_branded(cell: str) -> bool:
    return bool(re.match(_VENDOR, cell) or (" " in cell and _is_model(cell)))


def _is_model(cell: str) -> bool:
    """Alone, P4 is a performance state, and a bare number is a reading."""
    return not re.fullmatch(r"(?i)P(\d|1[0-5])|[^a-z]*", cell) and bool(_capabilities_of(cell))


def _is_long_driver(cell: str) -> bool:
    return bool(re.fullmatch(r"\d{3}\.\d{1,3}\.\d{1,3}", cell))


def _is_short_driver(cell: str) -> bool:
    """Power limits look alike, but are whole watts."""
    found = re.fullmatch(r"(\d{3})[.,](\d{1,3})", cell)
    return bool(found and int(found[1]) >= _FIRST_QUERY_DRIVER and int(found[2]))


def _is_capability(cell: str) -> bool:
    return bool(re.fullmatch(r"([2-9]|1\d)[.,]\d", cell))


def _column(rows: Sequence[Row], what: Message, *tests: Callable[[str], bool]) -> int | None:
    """The one column that passes the first test that any passes."""
    columns: dict[tuple[str, ...], int] = {column: index for index, column in enumerate(zip(*rows))}
    for test in tests:
        found = {
            index: value
            for column, index in columns.items()
            if (value := next(filter(test, dict.fromkeys(column)), None))
        }
        if len(found) > 1:
            raise BadInput(
                Message(
                    "machine.ambiguous-column", cells=list(map(repr, found.values())), what=what
                ),
                _WITH_HEADER,
            )
        if found:
            return next(iter(found))
    return None


def _infer_header(rows: Sequence[Row]) -> Row:
    places = {
        _column(rows, Message("machine.name-column"), _is_branded, _is_model): "name",
        _column(
            rows, Message("machine.driver-column"), _is_long_driver, _is_short_driver
        ): "driver_version",
        _column(rows, Message("machine.capability-column"), _is_capability): "compute_cap",
    }
    return [places.get(index, "") for index in range(len(rows[0]))]


def _driver(cell: str) -> Dotted | None:
    if re.fullmatch(_NO_VALUE, cell):
        return None
    found = re.fullmatch(r"(\d{3})(?:[.,](\d{1,3})(\.\d{1,3})?)?", cell, re.ASCII)
    if not found:
        raise BadInput(Message("machine.cell-is-no-driver", cell=one_line(cell, 40)), _WITH_HEADER)
    # No driver has a one-digit minor: a spreadsheet dropped the zero of 576.80.
    return dotted(f"{found[1]}.{found[2]:0<2}{found[3] or ''}" if found[2] else found[1])


def _capability(cell: str) -> str | None:
    if re.fullmatch(_NO_VALUE, cell):
        return None
    # Spreadsheets write 9.0 as 9, 9,0 or 9.00.
    found = re.fullmatch(r"([2-9]|1\d)(?:[.,]?(\d)0*)?", cell, re.ASCII)
    if not found:
        raise BadInput(
            Message("machine.cell-is-no-capability", cell=one_line(cell, 40)), _WITH_HEADER
        )
    return f"{found[1]}.{found[2] or 0}"


def _row_report(header: Row, row: Row, inferred: bool) -> Report:
    if any(header[len(row) :]) or any(row[len(header) :]):
        raise BadInput(
            Message("machine.ragged-row", row=one_line(", ".join(row), 80)), _WITH_HEADER
        )
    fields = dict(zip(header, row))
    gpu = SeenGpu(
        fields.get("name", ""), _capability(fields.get("compute_cap", "")), fields.get("uuid", "")
    )
    driver = _driver(fields.get("driver_version", ""))
    expected = _capabilities_of(gpu.name) if inferred and gpu.capability else None
    if expected and gpu.capability not in expected:
        raise BadInput(
            Message("machine.doubtful-capability", value=gpu.capability, name=gpu.name),
            _WITH_HEADER,
        )
    doubtful = inferred and driver is not None and len(driver) < 3
    return Report(
        [gpu] if "name" in fields or "compute_cap" in fields else [],
        Driver(driver),
        driver_model=any(cell in WINDOWS_MODELS for cell in row),
        persistence=fields.get("persistence_mode") in ("Enabled", "Disabled"),
        host=one_line(fields.get("host", ""), 100),
        notes=(Message("machine.assumed-driver", driver=driver),) * doubtful,
    )


def _blocks(text: str) -> Iterator[tuple[Row | None, list[Row]]]:
    """Each header with the rows below it. A pasted command names the columns as well."""
    header: Row | None = None
    rows: list[Row] = []
    for line in text.splitlines():
        command = re.search(r"--query-gpu[= ][\"']?([\w.,]+)", line)
        row = command[1].split(",") if command else _cells(line[: csv.field_size_limit()])
        if named := _header(row):
            yield header, rows
            header, rows = named, []
        elif re.search(r"\w", "".join(row)) and not command:
            rows.append(row)
    yield header, rows


def _headerless(rows: list[Row]) -> Iterator[Report]:
    by_width: dict[int, list[Row]] = {}
    for row in rows:
        by_width.setdefault(len(row), []).append(row)
    for alike in by_width.values():
        header = _infer_header(alike)
        if set(filter(None, header)) == {"compute_cap"}:
            raise BadInput(
                Message("machine.unnamed-row", row=one_line(", ".join(alike[0]), 80)), _WITH_HEADER
            )
        if any(header):  # Anything else is a title or a prompt.
            yield from (_row_report(header, row, inferred=True) for row in alike)


def _is_remark(row: Row, header: Row) -> bool:
    """A line of text beside the data, such as a prompt or a footnote."""
    alone = not any(row[1:]) and len(header) > 1
    return alone and not (_is_branded(row[0]) or _is_model(row[0]) or row[0][:1].isdigit())


def parse_csv(text: str) -> list[Report]:
    """Rows belong to one machine while their header, host and driver are the same."""
    reports: list[Report] = []
    for header, rows in _blocks(text):
        if header:
            found = [_row_report(header, row, False) for row in rows if not _is_remark(row, header)]
        else:
            found = list(_headerless(rows))
        machines: dict[tuple[str, Driver, bool], Report] = {}
        for report in found:
            machine = machines.setdefault((report.host, report.driver, report.windows), report)
            if machine is not report:
                machine.gpus.extend(report.gpus)
        reports += machines.values()
    return reports
