"""Which builds the user allows, and the verdict on each, best first."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from paddle_fit.errors import BadInput
from paddle_fit.machine.drivers import can_target
from paddle_fit.model.build import PADDLE_SOURCE, PYPI_SOURCE, Build, parse_version
from paddle_fit.model.evidence import Evidence
from paddle_fit.model.options import Options
from paddle_fit.model.target import Target
from paddle_fit.model.versions import Dotted, cuda_from_digits, dotted_flag
from paddle_fit.resolver.rules import Fault, Fit, judge, rank
from paddle_fit.text import listing

DEFAULT_SOURCES = (PYPI_SOURCE, PADDLE_SOURCE)


def satisfies(build: Build, specifier: SpecifierSet) -> bool:
    """``==2.5.1`` is met by every CUDA variant of that release; ``==2.5.1.post117`` by one."""
    return all(
        clause.contains(
            parse_version(build.version) if "post" in clause.version else build.release,
            prereleases=True,
        )
        for clause in specifier
    )


def pins_exactly(specifier: SpecifierSet) -> bool:
    return any(
        clause.operator in ("==", "===") and "*" not in clause.version for clause in specifier
    )


def _paddle_specifier(text: str) -> SpecifierSet:
    text = text.strip().lstrip("vV")
    if re.fullmatch(r"\d+(\.\d+)?(\.x)?", text):
        text = f"=={text.removesuffix('.x')}.*"
    try:
        return SpecifierSet(f"=={text}" if text[:1].isdigit() else text)
    except InvalidSpecifier:
        raise BadInput(
            f"--paddle {text[:60]!r} is not a version or a range.",
            'Write it as 2.5.1, 2.5.1.post117 or ">=2.5,<3".',
        ) from None


def _cuda(text: str) -> Dotted:
    channel = re.fullmatch(r"(?:cu)?(\d{3})", text.strip().lower())
    return (
        cuda_from_digits(channel[1]) if channel else dotted_flag(text, "--cuda", "11.8 or 12").short
    )


class Selection(NamedTuple):
    sources: tuple[str, ...] = DEFAULT_SOURCES
    paddle: SpecifierSet = SpecifierSet()
    cuda: Dotted | None = None
    pre: bool = False
    min_evidence: Evidence = Evidence.INFERRED
    allow_cpu: bool = False
    system_cuda: bool = False
    only_file: tuple[str | None, frozenset[str]] | None = None
    """A locked file's URL and hashes."""

    @classmethod
    def from_options(cls, options: Options, sources: Sequence[str]) -> Selection:
        levels = {level.label: level for level in Evidence if level}
        level = (options.min_evidence or "inferred").strip().lower()
        if level not in levels:
            raise BadInput(f"Unknown --min-evidence {level!r}.", f"Use {listing(levels, 'or')}.")
        return cls(
            tuple(sources),
            _paddle_specifier(options.paddle or ""),
            _cuda(options.cuda) if options.cuda else None,
            options.pre,
            levels[level],
            options.allow_cpu,
            options.system_cuda,
        )

    def admitted(self, builds: Iterable[Build]) -> Iterable[Build]:
        pre = self.pre or self.paddle.prereleases or self.only_file
        for build in builds:
            if (
                build.source in self.sources
                and (build.is_gpu or self.allow_cpu)
                and (pre or not build.release.is_prerelease)
                and satisfies(build, self.paddle)
                and not (self.cuda and build.cuda and build.cuda[: len(self.cuda)] != self.cuda)
                and (narrowed := self._narrowed(build)).files
            ):
                yield narrowed

    def _narrowed(self, build: Build) -> Build:
        if self.only_file is None:
            return build
        url, hashes = self.only_file
        files = [
            file._replace(url=url or file.url)
            for file in build.files
            if file.url == url or file.sha256 in hashes or not (url or file.sha256)
        ]
        if len(hashes) == 1:  # The lock's word counts, and the download is checked against it.
            files = [file._replace(sha256=min(hashes)) for file in files]
        return build._replace(files=tuple(files))

    @property
    def pins_a_version(self) -> bool:
        return bool(self.only_file) or pins_exactly(self.paddle)


def verdicts(
    builds: Iterable[Build],
    targets: Sequence[Target],
    selection: Selection,
    dead: Iterable[str] = (),
) -> list[Fit]:
    platforms = {target.platform for target in targets}
    fits = []
    for build in selection.admitted(b for b in builds if b.platform in platforms):
        fit = judge(build, targets, selection.system_cuda)
        if build.is_gpu and Evidence.NONE < build.coverage.evidence < selection.min_evidence:
            fit = fit.rejected(Fault.EVIDENCE, f"has only {build.coverage.evidence.label} evidence")
        if fit.file and fit.file.yanked and not selection.pins_a_version:
            fit = fit.rejected(Fault.UNAVAILABLE, "was yanked from its index")
        if fit.file and fit.file.url in dead:
            fit = fit.rejected(Fault.UNAVAILABLE, "is not served at its address")
        fits.append(fit)
    return sorted(fits, key=rank, reverse=True)


def worth_reading(fit: Fit, targets: Sequence[Target]) -> bool:
    """Whether opening the wheel could change the verdict on it, either way."""
    build = fit.build
    open_questions = (Fault.ARCH, Fault.EVIDENCE, Fault.CUDA_LIBRARIES)
    if build.read or not fit.file or any(r.fault not in open_questions for r in fit.reasons):
        return False
    if fit.fits or not build.cuda:
        return True
    # Before 3.0 the version file does not list the architectures.
    can_learn = (
        build.release.major >= 3 or not build.coverage.evidence or fit.file.url.startswith("file:")
    )
    return can_learn and all(
        can_target(build.cuda, gpu.capability.arch) for t in targets for gpu in t.gpus
    )
