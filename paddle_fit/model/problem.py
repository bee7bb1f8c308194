"""Everything that the user wants of a plan, said once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime
from enum import Enum, auto
from types import MappingProxyType
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from paddle_fit.model.build import (
    PADDLE_SOURCE,
    PROJECTS,
    PYPI_SOURCE,
    Build,
    Evidence,
    parse_version,
)
from paddle_fit.model.dependency import PADDLE, Dependency, pins_exactly
from paddle_fit.model.fit import Defect, Fit
from paddle_fit.model.inputs import FormatControl, UserRequirement
from paddle_fit.model.program import Program
from paddle_fit.model.release import Release
from paddle_fit.model.target import Group
from paddle_fit.model.timeline import Series
from paddle_fit.model.versions import Dotted, cuda_from_digits

DEFAULT_SOURCES = (PYPI_SOURCE, PADDLE_SOURCE)


class PinnedFile(NamedTuple):
    """The one wheel of Paddle that a requirement allows, by its URL or its hashes."""

    url: str | None
    hashes: frozenset[str]

    def select_from(self, build: Build) -> Build:
        """Return the build with only those files that may be this one."""
        files = [
            file._replace(url=self.url or file.url)
            for file in build.files
            if file.url == self.url or file.sha256 in self.hashes or not (self.url or file.sha256)
        ]
        if len(self.hashes) == 1:  # The download is checked against the user's hash.
            files = [file._replace(sha256=min(self.hashes)) for file in files]
        return build._replace(files=tuple(files))


class BuildFilter(NamedTuple):
    """Which builds of Paddle the user allows."""

    sources: tuple[str, ...] = DEFAULT_SOURCES
    paddle: SpecifierSet = SpecifierSet()
    cuda: Dotted | None = None
    pre: bool = False
    min_evidence: Evidence = Evidence.INFERRED
    allow_cpu: bool = False
    system_cuda: bool = False
    file: PinnedFile | None = None
    channels: tuple[str, ...] = ()
    """Paddle's channels that an index line names: ``cu126``, ``cudnnin`` or ``cpu``."""
    program: Program | None = None
    """A release that lacks a name which this program uses does not fit."""
    avoided_defects: tuple[Defect, ...] = ()
    on_cpu: bool = False
    """Whether a GPU build may compute on the CPU, for a release that has no CPU build left."""

    def filter(self, builds: Iterable[Build]) -> Iterator[Build]:
        pre = self.pre or self.paddle.prereleases or self.file
        for build in builds:
            if (
                build.source in self.sources
                and (build.is_gpu or self.allow_cpu)
                and (pre or not build.release.is_prerelease)
                and build.satisfies(self.paddle)
                and not (self.cuda and build.cuda and build.cuda[: len(self.cuda)] != self.cuda)
                and (
                    not self.channels or any(_is_in_channel(build, name) for name in self.channels)
                )
                and (allowed := self.file.select_from(build) if self.file else build).files
            ):
                yield allowed

    @property
    def pins_a_version(self) -> bool:
        return bool(self.file) or pins_exactly(self.paddle)


def _is_in_channel(build: Build, channel: str) -> bool:
    if channel == "cpu" or not build.is_gpu:
        return channel == "cpu" and not build.is_gpu
    if channel == "cudnnin":
        return channel in build.flavour
    return build.cuda == cuda_from_digits(channel[2:])


class Origin(Enum):
    """Where a preference comes from."""

    LOCK = auto()
    ENVIRONMENT = auto()
    PROJECT = auto()
    """Another target of the project has this version, or an earlier export had it."""
    REPAIR = auto()
    """If this release of Paddle cannot be kept, the nearest one is wanted, not the newest."""


class Preference(NamedTuple):
    """A version to try before the newest. Unlike a constraint, it never makes a plan fail."""

    name: str
    version: Version
    origin: Origin
    url: str | None = None
    """For Paddle, the wheel that is meant, since several builds may have one version."""

    @property
    def is_in_use(self) -> bool:
        """Whether the user has it already, and so keeps it even if it is yanked or defective."""
        return self.origin in (Origin.LOCK, Origin.ENVIRONMENT)

    def matches(self, fit: Fit) -> bool:
        """Return whether this is the build of Paddle that is meant."""
        if self.url:
            return fit.file is not None and fit.file.url == self.url
        return parse_version(fit.build.version) == self.version


def prefer(origin: Origin, *version_sets: Mapping[str, Version]) -> tuple[Preference, ...]:
    """Return a preference for every version, the first set's first."""
    pairs = dict.fromkeys(pair for versions in version_sets for pair in versions.items())
    return tuple(Preference(name, version, origin) for name, version in pairs)


class Installed(NamedTuple):
    """What an environment holds, of which as little as possible is to change."""

    packages: Mapping[str, Release]
    freed: frozenset[str]
    """The packages that are to be upgraded or installed again."""
    local: frozenset[str]
    """The user's own projects, which no package of the same name on an index may replace."""
    paddle: Build | None
    """None if there is none, or its files are damaged."""
    may_link: bool
    """Whether that Paddle lies in the environment, and is not only on its path."""
    keep_paddle: bool
    """Whether to take that Paddle as it is, even if it does not fit."""
    torch: Build | None = None
    """None if there is none, or its files do not say what it is for."""
    required: tuple[str, ...] = ()
    """The packages that join the plan, though nobody asks for them, to keep them working."""

    @property
    def candidates(self) -> dict[str, Release]:
        """The releases that the resolver tries before it asks the index."""
        return {name: release for name, release in self.packages.items() if name not in self.freed}


class Policy(NamedTuple):
    """How the packages beside Paddle are chosen."""

    is_complete: bool = False
    """True for a lock or an install: NVIDIA's wheels are added, and sdists may be built."""
    is_a_preview: bool = False
    """True if the interpreter that would build the sdists is not there yet."""
    is_from_lock: bool = False
    """True if the requirements are a lock's pins, which may be older than our rules."""
    pre: bool = False
    prereleases: FormatControl = FormatControl()
    """pip's --all-releases and --only-final. They outrank ``pre``."""
    strict_pins: bool = False
    torch_backend: str | None = None
    """``auto``, ``cpu`` or ``cu126``."""
    torch_index: str = ""
    refuses_misfits: bool = True
    """False takes a package that will not run on the GPUs, with a warning."""
    refuses_shared_files: bool = True
    """False takes two packages that write the same library file, with a warning."""
    explains: frozenset[str] = frozenset()
    """The packages of which the plan says whatever keeps them from being newer."""

    @property
    def may_build(self) -> bool:
        return self.is_complete and not self.is_a_preview


class Problem(NamedTuple):
    """The requirements, constraints and overrides mean what they do in pip and uv."""

    target: Group
    builds: BuildFilter
    requirements: tuple[UserRequirement, ...] = ()
    constraints: tuple[UserRequirement, ...] = ()
    overrides: tuple[UserRequirement, ...] = ()
    preferences: tuple[Preference, ...] = ()
    """For one package, the earlier preference is tried first."""
    cutoff: datetime | None = None
    """pip's --uploaded-prior-to. The catalog leaves out later files."""
    as_of: date | None = None
    """The releases of this day are tried first, and then their neighbours."""
    starting_points: Mapping[str, date | Version] = MappingProxyType({})
    """For some packages, another day or a version to start from."""
    implied_constraints: tuple[Dependency, ...] = ()
    """Those that planning adds: for an installed framework, a defect, or another target."""
    installed: Installed | None = None
    previous_paddle: Version | None = None
    """The release that the user has had so far. A later major version gets a warning."""
    policy: Policy = Policy()

    @property
    def versions_in_use(self) -> dict[str, Version]:
        """The version of each package that the lock or the environment asks to keep."""
        return {
            preference.name: preference.version
            for preference in reversed(self.preferences)
            if preference.is_in_use and not preference.url
        }

    @property
    def paddle_preferences(self) -> list[Preference]:
        return [preference for preference in self.preferences if preference.name in PROJECTS]

    @property
    def paddle_in_use(self) -> Preference | None:
        """The build of Paddle that the lock or the environment asks to keep."""
        return next((paddle for paddle in self.paddle_preferences if paddle.is_in_use), None)

    def with_builds(self, **changes: object) -> Problem:
        return self._replace(builds=self.builds._replace(**changes))  # type: ignore[arg-type]

    def with_paddle(self, specifier: str) -> Problem:
        return self.with_builds(paddle=self.builds.paddle & SpecifierSet(specifier))

    def with_series(self, series: Series) -> Problem:
        return self.with_paddle("=={}.{}.*".format(*series))

    def with_policy(self, **changes: object) -> Problem:
        return self._replace(policy=self.policy._replace(**changes))  # type: ignore[arg-type]

    def with_constraints(self, *implied: Dependency) -> Problem:
        return self._replace(implied_constraints=(*self.implied_constraints, *implied))

    def near(self, release: Version | None) -> Problem:
        """Ask for the release of Paddle that is nearest to this one, and not for the newest."""
        return (
            self.with_preferences(Preference(PADDLE, release, Origin.REPAIR)) if release else self
        )

    def with_preferences(self, *preferences: Preference) -> Problem:
        return self._replace(preferences=(*self.preferences, *preferences))
