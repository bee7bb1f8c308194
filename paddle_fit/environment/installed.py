"""What an environment holds: its folders, its packages, their files, and its build of Paddle."""

from __future__ import annotations

import base64
import csv
import json
import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any, NamedTuple

from packaging.version import InvalidVersion, Version

from paddle_fit._util.cache import digest
from paddle_fit._util.files import at_any_length, write_atomically
from paddle_fit.machine.interpreter import Environment
from paddle_fit.matrix.merging import inspected
from paddle_fit.matrix.naming import cuda_and_cudnn_of
from paddle_fit.matrix.snapshot import build_from_json
from paddle_fit.messages import Message
from paddle_fit.model.build import (
    CPU_PROJECT,
    GPU_PROJECT,
    INSTALLED_SOURCE,
    RECEIPT,
    Build,
    WheelFile,
)
from paddle_fit.model.events import Reporter
from paddle_fit.model.inputs import canonical
from paddle_fit.model.release import Release
from paddle_fit.net.download import sha256_of
from paddle_fit.wheel.archive import LINK_MANIFEST, InstalledFiles
from paddle_fit.wheel.inspection import measure_with_progress
from paddle_fit.wheel.metadata import parse_metadata, read_version_file

_INFO_NAMES = ("*.dist-info", "*.egg-info", "EGG-INFO")


def _within(path: str, folder: str) -> bool:
    path = os.path.normcase(path)
    folder = os.path.normcase(folder)
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _real_path(path: str) -> str:
    try:
        return os.path.realpath(path)
    except OSError:  # Windows may refuse one that is too long. Its parent is shorter.
        parent, name = os.path.split(path)
        if not name or os.path.islink(at_any_length(path)):
            raise
        return os.path.join(_real_path(parent), name)


class Layout:
    """The environment's folders. A file's name is its path relative to their common root.

    Journals hold such names, so that they still serve in a copy of the environment.
    """

    def __init__(self, environment: Environment) -> None:
        self._real = cache(_real_path)
        scheme = {
            key: os.path.abspath(environment.paths[key])
            for key in ("purelib", "platlib", "scripts", "data")
        }
        if self._real(scheme["platlib"]) == self._real(scheme["purelib"]):  # lib64 links to lib.
            scheme["platlib"] = scheme["purelib"]
        self.scheme = scheme
        self.root = Path(os.path.commonpath(list(scheme.values())))
        self.sites = list(dict.fromkeys(Path(scheme[key]) for key in ("platlib", "purelib")))
        self._folders = sorted(set(scheme.values()), key=len, reverse=True)
        self._folder_name = cache(self._name_of_folder)

    def _name_of_folder(self, folder: str) -> str | None:
        real = self._real(folder)
        # A link inside site-packages may lead to a checkout, even one below the prefix.
        linked = next((site for site in map(str, self.sites) if _within(folder, site)), None)
        if linked:
            expected = os.path.join(self._real(linked), os.path.relpath(folder, linked))
            if real != os.path.normpath(expected):
                return None
        for own in self._folders:
            if _within(real, self._real(own)):
                return os.path.relpath(
                    os.path.join(own, os.path.relpath(real, self._real(own))), self.root
                )
        return None

    def name_of(self, path: str | Path) -> str | None:
        """Return a file's name, or None if it lies outside, directly or through a link."""
        folder, name = os.path.split(os.path.normpath(path))
        inside = self._folder_name(folder)
        return None if inside is None else os.path.normpath(os.path.join(inside, name))

    def link_out(self, name: str, leaving: Collection[str]) -> Path | None:
        """Return the link through which writing this file would leave the environment."""
        if self.name_of(os.path.join(self.root, name)) is not None:
            return None
        links = [parent for parent in Path(name).parents if (self.root / parent).is_symlink()]
        if any(str(link) in leaving for link in links):
            return None
        return self.root / (links[0] if links else name)

    def is_scheme_folder(self, name: str) -> bool:
        return any(_within(own, os.path.join(self.root, name)) for own in self._folders)


class Distribution(NamedTuple):
    release: Release
    info: Path
    """Its ``.dist-info`` or ``.egg-info``."""

    @property
    def installer(self) -> str:
        with suppress(OSError):
            return (self.info / "INSTALLER").read_text("utf-8", "replace").strip()
        return ""

    @property
    def requires(self) -> Sequence[str]:
        return self.release.installed.requires if self.release.installed else ()

    @property
    def is_local(self) -> bool:
        """Whether it came from a folder, a repository or a URL, not from an index (PEP 610)."""
        # conda's packages keep the record of the folder in which they were built.
        return (self.info / "direct_url.json").exists() and self.installer != "conda"

    def __str__(self) -> str:
        return f"{self.release.name} {self.release.version}"


def slot_of(name: str) -> str:
    """Return one name for Paddle's two packages, which replace each other, or else the name."""
    return GPU_PROJECT if name == CPU_PROJECT else name


def files_of(info: Path, as_if_at: Path | None = None) -> list[str] | None:
    """Return the files that an installer put there, or None if nothing lists them.

    SOURCES.txt does not count, since it lists a checkout.
    """
    place = as_if_at or info
    for name, base in (("RECORD", place.parent), ("installed-files.txt", place)):
        with suppress(OSError, csv.Error):
            lines = (info / name).read_bytes().decode(errors="surrogateescape").splitlines()
            paths = (row[0] for row in csv.reader(lines) if row) if name == "RECORD" else lines
            return [os.path.normpath(os.path.join(base, path)) for path in paths if path]
    return _files_conda_lists(info) or _top_level_files(info)


def _files_conda_lists(info: Path) -> list[str] | None:
    """Return the files in site-packages of the conda package that holds only this distribution."""
    site = info.parent
    for prefix in list(site.parents)[:3]:
        for record in prefix.glob("conda-meta/*.json"):
            with suppress(OSError, ValueError, KeyError, TypeError):
                if info.name.encode() not in (text := record.read_bytes()):
                    continue
                paths = (prefix / name for name in json.loads(text)["files"])
                files = [path for path in paths if site in path.parents]
                tops = {path.relative_to(site).parts[0] for path in files}
                if {top for top in tops if top.endswith("-info")} == {info.name}:
                    return list(map(str, files))
    return None


def _top_level_files(info: Path) -> list[str] | None:
    """Return what pip removes for an ``.egg-info`` with no list: its top-level modules, whole."""

    def names_in(filename: str) -> set[str]:
        with suppress(OSError):
            return set((info / filename).read_text("utf-8", "replace").split())
        return set()

    if info.suffix != ".egg-info" or not info.is_dir():
        return None
    files = []
    for name in filter(str.isidentifier, names_in("top_level.txt")):
        if name not in names_in("namespace_packages.txt"):
            files += [info.parent / f"{name}.py", *(info.parent / name).rglob("*")]
    return sorted(map(str, files))


def add_to_info(info: Path, name: str, content: str) -> None:
    """Write a file into a ``.dist-info``, and list it so that it leaves with the package."""
    row = f"{info.name}/{name},,"
    rows = (info / "RECORD").read_text(encoding="utf-8").splitlines()
    if not any(line.startswith(row[:-1]) for line in rows):
        write_atomically(info / "RECORD", "\n".join([*rows, row, ""]))
    write_atomically(info / name, content)


def read_distribution(info: Path) -> Distribution | None:
    with suppress(OSError, InvalidVersion):
        if info.suffix == ".dist-info":
            metadata = parse_metadata((info / "METADATA").read_bytes())
        else:
            metadata = parse_metadata((info / "PKG-INFO" if info.is_dir() else info).read_bytes())
            metadata = metadata._replace(requires=tuple(PathDistribution(info).requires or ()))
        return Distribution(
            Release(canonical(metadata.name), Version(metadata.version), installed=metadata), info
        )
    return None


def distributions_in(folders: Iterable[Path]) -> list[Distribution]:
    infos = (
        info
        for folder in folders
        for info in sorted(path for name in _INFO_NAMES for path in folder.glob(name))
        if not info.name.startswith(("~", "."))
    )
    return list(filter(None, map(read_distribution, infos)))


class InstalledPaddle:
    def __init__(self, packages: dict[str, Distribution]) -> None:
        self.gpu = packages.get(GPU_PROJECT)
        self.cpu = packages.get(CPU_PROJECT)
        self.distribution = self.gpu or self.cpu

    @property
    def site(self) -> Path:
        assert self.distribution
        return self.distribution.info.parent

    @property
    def damage(self) -> Message | None:
        """Why the ``paddle`` folder is not what the package installed, if it is not."""
        if self.gpu and self.cpu:
            return Message("finding.share-a-folder", cpu=self.cpu, gpu=self.gpu)
        if self.distribution and not (self.site / "paddle/__init__.py").exists():
            return Message("finding.paddle-lost-its-files", package=self.distribution)
        if self.gpu and read_version_file(InstalledFiles(self.site)).cpu_only:
            return Message("finding.overwritten", package=self.gpu)
        return None

    def receipt(self) -> dict[str, Any]:
        """Return what paddle-fit noted when it installed or checked this Paddle."""
        with suppress(OSError, ValueError, TypeError):
            if self.distribution:
                return dict(json.loads((self.distribution.info / RECEIPT).read_bytes()))
        return {}

    def note(self, **facts: object) -> None:
        assert self.distribution
        add_to_info(self.distribution.info, RECEIPT, json.dumps({**self.receipt(), **facts}))

    def build(self, environment: Environment, reporter: Reporter) -> Build:
        """Return the build from the receipt, or else scan its gigabytes of libraries."""
        with suppress(KeyError, ValueError, TypeError):
            return build_from_json(self.receipt()["build"])._replace(source=INSTALLED_SOURCE)
        return self.measure(environment, reporter)

    def measure(self, environment: Environment, reporter: Reporter) -> Build:
        assert self.distribution
        release = self.distribution.release
        cuda, cudnn = (
            cuda_and_cudnn_of(release.version, "", official=True) if self.gpu else (None, None)
        )
        file = WheelFile(
            f"py{environment.python.version.major}-none-any", self.distribution.info.as_uri()
        )
        named = Build(
            release.name,
            str(release.version),
            environment.platform,
            INSTALLED_SOURCE,
            str(self.site),
            (),
            cuda,
            cudnn,
            (file,),
        )
        contents = InstalledFiles(self.site)
        if any("cudnn" in member for member in contents.sizes):
            named = named._replace(flavour=("cudnnin",))
        build = inspected(named, file, measure_with_progress(contents, reporter))
        # The files do not tell a noavx build; the check finds an illegal instruction.
        return build._replace(needs_avx=False)


_NVIDIA_LIBRARY = r"nvidia/.*\.(so[.\d]*|dll)"
_NOT_CODE = r"\.pyc$|\.dist-info|paddle[-_]fit[^/\\]*$"
_TOP_MODULE = r"\w+(/__init__)?\.py"


class RecordedFile(NamedTuple):
    path: Path
    digest: str
    size: str

    @property
    def is_altered(self) -> bool:
        """Whether it differs from its RECORD. Unless the size tells, this reads the whole file."""
        if not self.path.is_file() or (self.size and self.size != str(self.path.stat().st_size)):
            return True
        found = base64.urlsafe_b64encode(bytes.fromhex(sha256_of(self.path))).decode().rstrip("=")
        return self.digest.startswith("sha256=") and self.digest.rstrip("=") != f"sha256={found}"


def recorded_files(distribution: Distribution, pattern: str) -> list[RecordedFile]:
    """Return the rows of its RECORD whose paths match."""
    site = distribution.info.parent
    with suppress(OSError, csv.Error):
        lines = (distribution.info / "RECORD").read_text("utf-8", "replace").splitlines()
        rows = csv.reader(filter(re.compile(rf'"?{pattern}"?,').match, lines))
        return [RecordedFile(site / row[0], row[1], row[2]) for row in rows if row[2:]]
    return []


def has_lost_files(distribution: Distribution) -> bool:
    """Return whether a library or every module is gone. Pruning or editing is no damage."""
    # An empty __init__.py is often shared, as NVIDIA's is, and the package imports without it.
    modules = [
        path.parent if size == "0" and path.name == "__init__.py" else path
        for path, _, size in recorded_files(distribution, _TOP_MODULE)
    ]
    return bool(modules and not any(path.exists() for path in modules)) or not all(
        path.exists() for path, *_ in recorded_files(distribution, _NVIDIA_LIBRARY)
    )


def has_altered_libraries(distribution: Distribution) -> bool:
    """Compare NVIDIA's libraries with their hashes. This reads gigabytes."""
    return any(file.is_altered for file in recorded_files(distribution, _NVIDIA_LIBRARY))


def wheels_are_linked(site: Path, installed: Iterable[Distribution]) -> bool:
    """Return whether linking NVIDIA's wheels again would change nothing."""
    manifest = site / LINK_MANIFEST
    nvidia = [package for package in installed if "nvidia" in package.release.name]
    names = manifest.read_text().split() if manifest.exists() else []
    files = [Path(file) for package in nvidia for file in files_of(package.info) or ()]
    by_name = {file.name: file for file in files if file.parent != manifest.parent}
    versioned = [name for name in names if not name.endswith(".so")]
    return (
        any("cublas" in name for name in versioned)
        and all((manifest.parent / name).exists() for name in names)
        and all(
            name in by_name
            and by_name[name].exists()
            and by_name[name].samefile(manifest.parent / name)
            for name in versioned
        )
        and (os.name == "nt" or (site / "_paddle_fit_link.pth").exists())
        and not any(map(has_altered_libraries, nvidia))
    )


def code_of(package: Distribution) -> list[str]:
    is_not_code = re.compile(_NOT_CODE).search
    return [file for file in files_of(package.info) or () if not is_not_code(file)]


def fingerprint(distributions: Iterable[Distribution]) -> str:
    """Return a digest that changes when any of the packages' code does."""
    states = []
    for file in (file for package in distributions for file in code_of(package)):
        with suppress(OSError):
            status = os.stat(file)
            states.append((os.path.basename(file), status.st_size, int(status.st_mtime)))
    return digest(repr(states))
