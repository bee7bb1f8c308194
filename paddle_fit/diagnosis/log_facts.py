"""Searching a log of any size for patterns, and what they show of the machine and the build."""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple

from packaging.version import Version

from paddle_fit._util.files import encoding_of
from paddle_fit.diagnosis.log_failure import LogFailure
from paddle_fit.environment.libraries import supplier_of
from paddle_fit.errors import BadInput
from paddle_fit.machine.accelerators import JETSON, accelerator_in, accelerators, jetson_in
from paddle_fit.machine.smi import SeenGpu, identify_gpu, parse_table
from paddle_fit.messages import Message
from paddle_fit.messages.text import ESCAPE_CODES, one_line
from paddle_fit.model.build import CPU_PROJECT, GPU_PROJECT
from paddle_fit.model.inputs import canonical
from paddle_fit.model.options import Options
from paddle_fit.model.platform import LINUX, LINUX_AARCH64, MACOS, WINDOWS, Platform
from paddle_fit.model.target import Driver, Gpu
from paddle_fit.model.versions import Capability, Dotted, dotted, optional_dotted

_CHUNK = 1 << 21
_REACH = 700
"""How far from its anchor a match may extend."""
_BEFORE = 80
_AFTER = 120
_EXCERPT = 200_000
"""So much of a log is read as a failure. A longer one was written by a program, and not pasted."""
_USUAL_WIDTHS = (79, 80, 100, 119, 120)
_MAX_HITS = 24
_MAX_TRIES_PER_CHUNK = 400
_DIGITS = b"0123456789"


class Hit(NamedTuple):
    groups: tuple[str, ...]
    matched: str
    line: str

    @property
    def parts(self) -> list[str]:
        """The groups that matched, for a pattern with alternatives."""
        return list(filter(None, self.groups))


def _whole_characters(head: bytes) -> bytes:
    """Trim the sample. A log may stop inside a character, or begin with zeros if rotated."""
    cut = max(head.rfind(b"\n"), head.rfind(b" ")) + 1 or len(head)
    zeros = (len(head) - len(head.lstrip(b"\0"))) // 4 * 4
    # Padding completes a space or a line end that is wider than one byte.
    return head[zeros:cut] + bytes(-cut % 4 if 0 in head[zeros:] else 0)


def _texts(stream: IO[bytes]) -> Iterator[str]:
    # Plain ASCII says nothing of the encoding, so the head is what follows it.
    while len(data := stream.read(_CHUNK)) == _CHUNK and data.isascii():
        yield data.decode()
    data += stream.read(_REACH)  # The rest of a line that the chunk's end has cut.
    encoding = encoding_of(_whole_characters(data))
    # Windows-1252 fits most damaged or mixed logs, of which UTF-8 saves more.
    chosen = encoding if encoding and encoding != "cp1252" else "utf_8"
    decoder = codecs.getincrementaldecoder(chosen)("replace")
    while data:
        yield decoder.decode(data)
        data = stream.read(_CHUNK)


def _cleaned(text: str) -> str:
    if "\x1b" in text:
        text = re.sub(ESCAPE_CODES, "", text)
    # Zero bytes are what PowerShell's ">>" leaves when it appends UTF-16 to another encoding.
    return (
        text.replace("\0", "")
        .replace("\r", "\n")
        .replace("\xa0", " ")
        .replace("\u2019", "'")
        .replace("\u2018", "'")
    )


def _unwrapped(text: str) -> str:
    """Join the lines that a terminal has cut at its edge, or a page has broken between words."""
    lines = text.split("\n") if len(text) < _EXCERPT else [text]
    width = max(map(len, lines))
    if not 60 <= width <= 240:
        return text
    widest = {_shape_of(line) for line in lines if len(line) == width}
    # A break between words leaves lines that end just short of the edge.
    near_the_edge = sum(width - 12 <= len(line) < width for line in lines)
    is_cut = (len(widest) > 1 or width in _USUAL_WIDTHS) and near_the_edge <= len(widest)
    joined = []
    for line, following in zip(lines, [*lines[1:], ""]):
        next_word = following.partition(" ")[0]
        if is_cut:
            # A single line may have that width by chance.
            goes_on = len(line) == width and (len(widest) > 1 or not following[:1].isupper())
            joined.append(line if goes_on else line + "\n")
        else:
            joined.append(line + (" " if len(line) + len(next_word) >= width else "\n"))
    return "".join(joined)


def _shape_of(text: str) -> bytes:
    """Return the text in lower case and without digits."""
    return text.encode(errors="replace").lower().translate(None, _DIGITS)


def _excerpt(window: str, match: re.Match[str]) -> str:
    """Return the match in its line. A long line is cut between words, and dots show that."""
    before = window[: match.start()].rpartition("\n")[2]
    text = match[0].partition("\n")[0]
    after = window[match.end() :].partition("\n")[0]
    after = "" if "\n" in match[0] else after
    if len(before) > _BEFORE:
        before = "..." + re.sub(r"^\w*\W?", " ", before[-_BEFORE:], flags=re.ASCII)
    if len(after) > _AFTER:
        after = re.sub(r"\w*$", "", after[:_AFTER], flags=re.ASCII) + " ..."
    return one_line(before + text + after, 400)


class _Search:
    def __init__(self, entry: Mapping[str, Any]) -> None:
        self.anchors = [_shape_of(anchor) for anchor in entry["anchors"]]
        self._source = entry.get("pattern") or "|".join(map(re.escape, entry["anchors"]))
        self.hits: dict[str, Hit] = {}

    def look_at(self, window: str) -> None:
        for match in re.finditer(self._source, window, re.IGNORECASE):
            if len(self.hits) < _MAX_HITS and match[0] not in self.hits:
                groups = tuple(one_line(group or "") for group in match.groups())
                self.hits[match[0]] = Hit(groups, match[0], _excerpt(window, match))


def _windows(
    lines: list[str], shapes: list[bytes], anchor: bytes, wanted: set[bytes]
) -> Iterator[str]:
    """Yield the text around the anchor, in the first few lines of each wanted shape."""
    loose = re.compile(r"\d{0,12}".join(map(re.escape, anchor.decode())), re.IGNORECASE)
    seen: dict[bytes, set[str]] = {shape: set() for shape in wanted}
    for number, shape in enumerate(shapes):
        if shape in seen and lines[number] not in seen[shape]:
            seen[shape].add(lines[number])
            if len(seen[shape]) == _MAX_HITS:
                del seen[shape]
            # The next lines too: some patterns look past the end of theirs.
            text = "\n".join(lines[number : number + 4])
            if len(lines[number]) <= _REACH:
                yield text[: 2 * _REACH]
                continue
            for found in loose.finditer(text, 0, len(lines[number])):
                yield text[max(found.start() - _REACH, 0) : found.end() + _REACH]


def _without_progress(text: str) -> str:
    """Keep only the last few lines of each shape, so that a training log shrinks to its events."""
    counts: Counter[bytes] = Counter()
    kept = []
    for line in reversed(text.split("\n")):
        shape = _shape_of(line)
        counts[shape] += 1
        if counts[shape] <= _MAX_HITS or not shape.strip():
            kept.append(line)
    return "\n".join(reversed(kept))


def scan(
    stream: IO[bytes], entries: Mapping[str, Mapping[str, Any]]
) -> tuple[dict[str, list[Hit]], str]:
    """Return each entry's first matches, and the text up to the last error, in fixed memory."""
    searches = {name: _Search(entry) for name, entry in entries.items()}
    carried = excerpt = ""
    for text in _texts(stream):
        text = _unwrapped(_cleaned(carried + text))
        last_error = max(map(text.rfind, ("Error", "ERROR", "error:", "Exception")))
        if last_error >= 0 or not excerpt:
            excerpt = text[: max(last_error + 10 * _REACH, _EXCERPT)][-_EXCERPT:]
        carried = text[-2 * _REACH :]
        # A training log repeats a few lines with other numbers. Without digits, few are distinct.
        shapes = _shape_of(text).split(b"\n")
        distinct = set(shapes)
        digest = b"\n".join(distinct)
        lines = text.split("\n")
        # Lines that do differ still share most of their words, which are less to search.
        words = b" ".join(set(digest.split()))
        for search in searches.values():
            for anchor in search.anchors:
                occurs = max(anchor.split(), key=len) in words and anchor in digest
                if occurs and len(search.hits) < _MAX_HITS:
                    wanted = {shape for shape in distinct if anchor in shape}
                    windows = _windows(lines, shapes, anchor, wanted)
                    for window in islice(windows, _MAX_TRIES_PER_CHUNK):
                        search.look_at(window)
    hits = {name: list(search.hits.values()) for name, search in searches.items() if search.hits}
    return hits, _without_progress(excerpt)


Hits = Mapping[str, Sequence[Hit]]
_REQUEST_WORDS = (
    r"install |require|distribution|depends|collecting|download|versions? of|existing|candidate"
)


class LogFacts(NamedTuple):
    gpus: tuple[Gpu, ...]
    driver: Driver
    python: Dotted | None
    platform: Platform | None
    paddle: str | None
    runtime: Dotted | None
    """The CUDA runtime that was loaded. nvcc's version says nothing of it."""
    archs: tuple[int, ...]
    packages: Mapping[str, Version]
    """The packages that the log shows as installed."""
    wanted: str | None
    """The package of Paddle that an installer was asked for."""
    channel: Dotted | None
    """The CUDA of the index or of the NVIDIA packages that it shows."""
    is_cpu: bool
    """Whether the user is on the CPU, as far as it shows."""
    accelerator: str
    failure: LogFailure
    hits: Hits
    """The matches of each clue and signature of ``data/logs.toml`` that the log has."""

    def shows(self, *clues: str) -> bool:
        """Return whether the log has any of these clues."""
        return any(clue in self.hits for clue in clues)

    @property
    def gpu_failed(self) -> bool:
        return self.shows("gpu_failure") and not self.shows("out_of_memory")

    @property
    def traits(self) -> list[str]:
        """The system that it shows, and each kind of CPU that it does not rule out."""
        platform = self.platform
        system = platform and ("macos" if platform.is_mac else platform.partition("-")[0])
        is_x86 = self.shows("x86") or self.gpus
        cpus = {
            "x86": system != "macos" and platform != LINUX_AARCH64,
            "apple": system in (None, "macos"),
            "linux-arm": platform == LINUX_AARCH64 or (platform in (None, LINUX) and not is_x86),
        }
        return [*filter(None, [system]), *filter(cpus.get, cpus)]

    def missing(self, given: Options) -> list[Message]:
        lacks_cuda = self.is_cpu or self.accelerator
        known = {
            Message("machine.the-gpu"): self.gpus or lacks_cuda or given.names_the_gpus,
            Message("machine.the-driver"): self.driver != Driver() or lacks_cuda or given.driver,
            Message("machine.the-python"): self.python or given.python_version,
            Message("machine.the-system"): self.platform,
            Message("machine.the-paddle"): self.paddle,
        }
        return [name for name, value in known.items() if not value]


def _first(hits: Hits, name: str, group: int = 0) -> str | None:
    return hits[name][0].groups[group] if name in hits else None


def _named(names: Sequence[str]) -> Iterator[Gpu]:
    for name in names:
        with suppress(BadInput):
            yield identify_gpu(SeenGpu(name))


def _mentions(hits: Hits) -> Iterator[tuple[str, str, bool]]:
    """Yield each package and version, and whether the log lists it as installed."""
    for hit in hits.get("package", ()):
        name, between, version = hit.groups
        is_asked_for = re.search(_REQUEST_WORDS, hit.line, re.IGNORECASE)
        is_file_name = between == "-" and "Successfully" not in hit.line
        yield canonical(name), version, not (is_asked_for or is_file_name)


def _platform(hits: Hits, *, smi_is_windows: bool) -> Platform | None:
    linux = LINUX_AARCH64 if "aarch64" in hits else LINUX
    signs = (
        (WINDOWS, smi_is_windows or "windows" in hits),
        (MACOS, "macos" in hits),
        (linux, "linux" in hits),
        (WINDOWS, "windows_hint" in hits),
        (linux, "linux_hint" in hits or "aarch64" in hits),
    )
    return next((name for name, seen in signs if seen), None)


def extract(hits: Hits, failure: LogFailure, given: Platform | None) -> LogFacts:
    smi = parse_table("\n".join(hit.matched for hit in hits.get("smi", ())))
    printed = [hit.groups[0] for name in ("device", "capability") for hit in hits.get(name, ())]
    # What Paddle printed outranks nvidia-smi, which outranks a name in someone's prose.
    gpus = (
        [Gpu("", Capability.parse(text)) for text in printed]
        or list(_named([gpu.name for gpu in smi.gpus]))
        or list(_named([hit.groups[0] for hit in hits.get("listed_gpu", ())]))
        or list(_named([_first(hits, "gpu_name") or ""]))
    )
    level = optional_dotted(_first(hits, "device", 1)) or smi.driver.cuda
    version = smi.driver.version or optional_dotted(_first(hits, "driver_version"))
    python = _first(hits, "python")
    platform = given or _platform(hits, smi_is_windows=smi.windows)
    suppliers = (supplier_of(error.library)["id"] for error in failure.errors)
    accelerator = next((name for name in suppliers if name in accelerators()), "")
    accelerator = accelerator or ("" if printed else accelerator_in(failure.text, "shown_by"))
    accelerator = accelerator or jetson_in(failure.text) or JETSON * ("jetson" in hits)
    mentions = sorted(_mentions(hits), key=lambda mention: not mention[2])
    named = {name: text for name, text, _ in reversed(mentions)}
    wanted = canonical(_first(hits, "wanted_paddle") or "") or None
    shows_cpu = "cpu_build" in hits or "no_gpu" in hits or CPU_PROJECT in (wanted, *named)
    shows_gpu = printed or "gpu_build" in hits or GPU_PROJECT in (wanted, *named)
    channel = [".".join(hit.parts) for hit in hits.get("channel", ())]
    return LogFacts(
        gpus=tuple(dict.fromkeys(gpus)),
        driver=Driver(version, level if level and level.major else None),
        python=dotted(f"{python[0]}.{python[1:].lstrip('.')}") if python else None,
        platform=platform,
        paddle=named.get(GPU_PROJECT)
        or _first(hits, "paddle_version")
        or named.get(CPU_PROJECT)
        or _first(hits, "wanted_paddle", 1)
        or None,
        runtime=optional_dotted(_first(hits, "device", 2)),
        archs=tuple(map(int, (_first(hits, "compiled_archs") or "").split())),
        packages={
            name: Version(text) for name, text, is_installed in reversed(mentions) if is_installed
        },
        wanted=wanted,
        channel=dotted(channel[0]) if len(set(channel)) == 1 else None,
        is_cpu=platform == MACOS or (shows_cpu and not shows_gpu),
        accelerator=accelerator,
        failure=failure,
        hits=hits,
    )
