"""From a log to findings: known signatures, and the fit rules applied to what it shows."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

from paddle_fit._util import facts
from paddle_fit.diagnosis.general_rules import (
    OF_THE_SITUATION,
    OF_WHAT_IS_MISSING,
    accelerator_finding,
    failed_build,
    failed_import,
    finding_of,
    with_remedy,
)
from paddle_fit.diagnosis.log_facts import LogFacts, extract, scan
from paddle_fit.diagnosis.log_failure import LoggedError, read_failure
from paddle_fit.machine.accelerators import accelerators, with_accelerator
from paddle_fit.machine.describe import assumed_system
from paddle_fit.machine.drivers import can_target
from paddle_fit.messages import Message
from paddle_fit.model.build import (
    CPU_PROJECT,
    GPU_PROJECT,
    PROJECTS,
    Build,
    Coverage,
    Evidence,
    release_of,
)
from paddle_fit.model.dependency import PADDLE
from paddle_fit.model.findings import (
    BUILD_CAUSES,
    LIBRARY_CAUSES,
    Finding,
    Reinstall,
    Remedy,
    defect_finding,
)
from paddle_fit.model.platform import GPU_PLATFORMS, LINUX, LINUX_AARCH64, MACOS, Platform
from paddle_fit.model.program import Bound, MissingName
from paddle_fit.model.target import Gpu, Library, Python, Target
from paddle_fit.model.versions import Dotted, dotted
from paddle_fit.program import names
from paddle_fit.program.names import KEYWORDS, RESULT
from paddle_fit.resolver import cuda_supply, defects, rules, undeclared

_SIGNS_OF_LIFE = ("success", "progress", "other_error", "out_of_memory")
"""With one of these, the trouble is probably not what the list would predict."""
_OF_NVIDIA = (*LIBRARY_CAUSES, *BUILD_CAUSES[:3], "no-gpu-visible", "nccl")
_OF_AN_ENVIRONMENT = ("not-installed", "python-dependency", "system-library")
"""Inside a bundle or a build, these are no fault of the user's own environment."""
_OFTEN_ASIDE = ("nccl", "no-gpu-visible", "no-matching-wheel")
"""Often only a warning, or the consequence of something else."""
Rule = Callable[[LoggedError, LogFacts], Iterator[Finding]]


def _lines(seen: LogFacts, *names: str) -> str:
    found = (hit for hit in seen.hits.get("package", ()) if hit.groups[0].lower().startswith(names))
    return "; ".join(dict.fromkeys(" ".join(hit.matched.split()) for hit in found))


def _both_packages(seen: LogFacts) -> Iterator[Finding]:
    """Find Paddle's CPU and GPU packages installed together, unless the GPU is seen to work."""
    explained = seen.shows("device", "gpu_success", "other_error")
    # Someone who writes of both may have tried them in two environments.
    is_in_prose = seen.shows("both_in_prose")
    if set(PROJECTS) <= seen.packages.keys() and not (explained or is_in_prose):
        message = Message("finding.both-packages")
        yield Finding("cpu-build-installed", message, Remedy.REINSTALL, _lines(seen, CPU_PROJECT))


def _incompatible_packages(seen: LogFacts) -> Iterator[Finding]:
    """Yield the conflicts and known defects among the packages that the log lists."""
    if not seen.paddle or seen.wanted or seen.shows(*_SIGNS_OF_LIFE):
        return
    project = CPU_PROJECT if seen.is_cpu else GPU_PROJECT
    build = Build(
        project, seen.paddle, seen.platform or LINUX, "", "", cuda=seen.runtime or seen.channel
    )
    versions = seen.packages
    needs = [(f"Paddle {build.version}", need) for need in undeclared.paddle_requirements(build)]
    for name, version in versions.items():
        needs += [
            (f"{name} {version}", need) for need in undeclared.package_requirements(name, version)
        ]
    for who, need in needs:
        is_paddle = need.name == PADDLE
        present = build.release if is_paddle else versions.get(need.name)
        if present and not need.specifier.contains(present.base_version):
            message = Message("finding.needs-because", who=who, requirement=need.text, why=need.why)
            fix = Reinstall(paddle=str(need.specifier)) if is_paddle else Reinstall((need.text,))
            yield Finding("python-dependency", message, fix, _lines(seen, "paddle", need.name))
    for defect in defects.found_in(build, versions):
        may_have_struck = defect.stage or defect.beside or seen.shows("traceback")
        if may_have_struck and defects.matters(defect, versions):
            yield defect_finding(defect, build, _lines(seen, "paddle", defect.culprit))


_OCR_MODULE = "paddleocr"
_OCR_CLASS = "PaddleOCR"
_COMPILED = ("libpaddle", "core_avx", "core_noavx", "core")
"""These go missing when a library cannot be loaded, which other lines explain."""


def _missing_paths(seen: LogFacts) -> Iterator[tuple[tuple[str, ...], str, bool]]:
    """Yield each dotted name that was not found, its line, and whether an import failed."""
    for hit in seen.hits.get("missing_import", ()):
        yield tuple(".".join(reversed(hit.parts)).split(".")), hit.line, True
    for hit in seen.hits.get("missing_attribute", ()):
        owner, name = hit.parts
        start = (_OCR_MODULE, owner + RESULT) if owner == _OCR_CLASS else owner.split(".")
        yield (*start, name), hit.line, False
    for hit in seen.hits.get("unknown_keyword", ()):
        *method, keyword = hit.parts
        called = [_OCR_CLASS + RESULT, "ocr"] if method else [_OCR_CLASS]
        # The line alone is how people quote it; a whole traceback would name PaddleOCR.
        if seen.shows("paddle") or not (method or seen.shows("traceback")):
            yield (_OCR_MODULE, *called[:-1], called[-1] + KEYWORDS, keyword), hit.line, False


def _explain_missing(path: tuple[str, ...], line: str, seen: LogFacts) -> Finding | None:
    package = path[0]
    name = names.spelled(path)
    having = names.having(path)
    all_releases = names.releases_of(package)
    if not having:
        return None
    bound = Bound.of(MissingName(name, "", having=frozenset(having)), all_releases)
    project = "paddlepaddle" if package == "paddle" else package
    releases = f"{project}{bound.specifier}"
    if package == "paddleocr":
        is_older = having[-1].major < all_releases[-1].major
        message_id = "log.older-paddleocr.fix" if is_older else "log.newer-paddleocr.fix"
        fix = Message(message_id, specifier=bound.specifier)
        message = Message("log.missing-name", name=name, releases=releases)
        return Finding("python-dependency", message, fix, line) if bound.specifier else None
    is_in_release = seen.paddle and not bound.lacks_in(release_of(seen.paddle))
    if having == all_releases or (is_in_release and len(path) == 2):
        message = Message("log.hollow-paddle", name=name, releases=releases)
        return Finding("not-installed", message, Message("log.hollow-paddle.fix"), line)
    message = Message("log.missing-name", name=name, releases=releases)
    may_be_hidden = not seen.paddle and len(path) == 2 and having[-1] == all_releases[-1]
    otherwise = Message("log.or-hidden") if may_be_hidden else None
    return Finding("python-dependency", message, Reinstall(paddle=bound.specifier), line, otherwise)


def _missing_names(seen: LogFacts) -> Iterator[Finding]:
    for path, line, is_imported in _missing_paths(seen):
        if path[0] not in names.PACKAGES or path[-1] in _COMPILED:
            continue
        raisers = [error.package for error in seen.failure.errors if path[-1] in error.name]
        if is_imported and raisers[:1] == [path[0]] == ["paddle"]:
            fields = {"name": names.spelled(path), "project": "Paddle"}
            yield finding_of("python-dependency", "damaged", seen, line, **fields)
        elif finding := _explain_missing(path, line, seen):
            companion = next((name for name in raisers if re.match(r"paddle\w", name)), None)
            if companion and isinstance(finding.fix, Reinstall):
                needs_older = names.releases_of(path[0])[-1] not in names.having(path)
                id = "fix.or-the-companion" if needs_older else "fix.or-an-older-companion"
                finding = finding._replace(alternative=Message(id, name=companion))
            yield finding
        elif is_imported and path[0] == "paddle":
            message = Message("log.other-api", name=names.spelled(path))
            yield Finding("python-dependency", message, Message("log.other-api.fix"), line)


_GPU_CLUES = ("device", "smi", "listed_gpu")


class Diagnosis(NamedTuple):
    findings: list[Finding]
    facts: LogFacts
    unknown: Sequence[Message] = ()
    """What neither the log nor a flag tells."""


def target_of(seen: LogFacts) -> Target:
    platform = seen.platform if seen.platform in GPU_PLATFORMS else LINUX
    python = Python.usual(
        seen.python or dotted(facts.load("distributions.json")["default_python"]), platform
    )
    target = Target(seen.gpus, seen.driver, python, platform, assumed_system(platform, None))
    return with_accelerator(target, seen.accelerator)


def _gpu_build(seen: LogFacts) -> Build:
    """Return a build of which only the CUDA runtime is known."""
    return Build(GPU_PROJECT, "0", LINUX, "", "", cuda=seen.runtime)


def _possible_builds(seen: LogFacts, builds: Iterable[Build]) -> list[Build]:
    if seen.archs:
        coverage = Coverage(seen.archs, Evidence.REPORTED, "the log")
        return [_gpu_build(seen)._replace(version=seen.paddle or "0", coverage=coverage)]
    if not seen.paddle:
        return []
    return [
        build
        for build in builds
        if build.is_gpu
        and (
            build.version == seen.paddle
            if ".post" in seen.paddle
            else build.release == release_of(seen.paddle)
        )
        and (seen.runtime or seen.channel) in (None, build.cuda)
        and seen.platform in (None, build.platform)
    ]


def _is_of_a_later_generation(gpu: Gpu, cuda: Dotted) -> bool:
    """Return whether this CUDA knows no GPU of that generation, whose kernels would run."""
    arch = gpu.capability.arch
    return not any(can_target(cuda, earlier) for earlier in range(arch // 10 * 10, arch + 1))


def _gpu_line(seen: LogFacts) -> str:
    """Return the line that best shows the GPU."""
    clues = filter(seen.shows, (*_GPU_CLUES, "gpu_name"))
    return next((seen.hits[clue][0].line for clue in clues), "")


def _uses_the_gpu(seen: LogFacts) -> bool:
    # A GPU that is only named in someone's prose may not be the one that was used.
    named = {re.sub(r"\D", "", hit.matched) for hit in seen.hits.get("gpu_name", ())}
    is_the_only_one = len(named) == 1 and not seen.shows("success", "progress")
    is_shown = seen.shows(*_GPU_CLUES)
    used_cuda_index = bool(seen.channel and not seen.wanted)
    has_gpu_build = GPU_PROJECT in seen.packages or seen.shows("gpu_build") or used_cuda_index
    return seen.shows("device") or (has_gpu_build and (is_shown or is_the_only_one))


def _missing_kernels(seen: LogFacts, builds: list[Build]) -> Message | None:
    """Return why the installed build has no kernels for the GPU, if the log shows that."""
    unexplained = not seen.shows("other_error", "out_of_memory")
    misses = [next(rules.arch_reasons(build, target_of(seen)), None) for build in builds]
    certain = all(
        build.coverage.evidence > Evidence.INFERRED
        or (build.cuda and any(_is_of_a_later_generation(gpu, build.cuda) for gpu in seen.gpus))
        for build in builds
    )
    is_shown = _uses_the_gpu(seen) and (seen.gpu_failed or (certain and unexplained))
    if misses and misses[0] and all(misses) and is_shown:
        if len({build.coverage.archs for build in builds}) > 1:
            return Message("finding.no-such-build", version=seen.paddle, gpus=seen.gpus)
        return Message("finding.installed-build", reason=misses[0].message)
    cuda = seen.runtime
    if not (cuda and cuda.major):
        return None
    unsupported = [gpu for gpu in seen.gpus if not can_target(cuda, gpu.capability.arch)]
    # run_check() passes on Blackwell with no kernels; elsewhere a pass may be through PTX.
    is_hopeless = any(_is_of_a_later_generation(gpu, cuda) for gpu in unsupported)
    is_silent = any(gpu.capability.arch >= 100 for gpu in unsupported) or not seen.shows("success")
    if unsupported and (seen.gpu_failed or (unexplained and is_hopeless and is_silent)):
        return Message("finding.beyond-the-toolkit", cuda=cuda, gpu=unsupported[0])
    return None


def _from_fit_rules(seen: LogFacts, builds: list[Build]) -> Iterator[Finding]:
    """Yield causes that no line states. They need a failure, or at least no sign of real work."""
    if seen.shows("computed") and not seen.gpu_failed:
        return
    if message := _missing_kernels(seen, builds):
        yield Finding("arch-not-compiled", message, Remedy.REINSTALL, _gpu_line(seen))
    target = target_of(seen)
    running = _gpu_build(seen)._replace(platform=target.platform)
    if seen.gpu_failed and (reason := next(rules.driver_reasons(running, target), None)):
        message = Message("finding.installed-build", reason=reason.message)
        yield Finding("driver-too-old", message, Remedy.REINSTALL, _gpu_line(seen))


def _cudnn_warning(seen: LogFacts) -> Iterator[Finding]:
    """Judge Paddle's warning about cuDNN, which it also prints when nothing is wrong."""
    for hit in seen.hits.get("cudnn_versions", ()):
        compiled, loaded = map(dotted, hit.groups)
        build = _gpu_build(seen)._replace(cuda=seen.runtime or dotted("0"), cudnn=compiled)
        if cuda_supply.matches("cudnn", Library("", loaded), build):
            continue
        is_to_blame = seen.gpu_failed and seen.shows("cudnn_failure")
        may_be_to_blame = seen.gpu_failed or not seen.shows(*_SIGNS_OF_LIFE)
        # cuDNN 9 keeps its ABI across minor versions, and Paddle itself pins an older one.
        tolerated = loaded.major == compiled.major >= 9
        if is_to_blame or (may_be_to_blame and not tolerated):
            message = Message("finding.older-cudnn", compiled=compiled, loaded=loaded)
            yield Finding("cudnn-mismatch", message, Remedy.LINK, hit.line)


def _cudnn_of_another_major(seen: LogFacts, builds: Iterable[Build]) -> Iterator[Finding]:
    """Find a cuDNN of another major version than the build's, of which Paddle does not warn."""
    if not (seen.runtime and seen.shows("cudnn_failure") and seen.gpu_failed):
        return
    majors = {build.cudnn.major for build in builds if build.cudnn and build.cuda == seen.runtime}
    for hit in seen.hits.get("cudnn_loaded", ()):
        if majors and dotted(hit.groups[0]).major not in majors and seen.platform != LINUX_AARCH64:
            message = Message(
                "finding.other-cudnn", cuda=seen.runtime, major=max(majors), loaded=hit.groups[0]
            )
            yield Finding("cudnn-mismatch", message, Remedy.LINK, hit.line)


def _signature_findings(
    signatures: Mapping[str, Any], seen: LogFacts, *, last_resort: bool
) -> Iterator[Finding]:
    for name, entry in signatures.items():
        needed = (name, *entry.get("only_with", ()))
        applies = all(map(seen.shows, needed)) and not seen.shows(*entry.get("unless", ()))
        if applies and entry.get("last_resort", False) == last_resort:
            hit = seen.hits[name][0]
            fields = dict(zip(("first", "second"), hit.parts))
            finding = finding_of(entry["cause"], entry["id"], seen, hit.line, **fields)
            yield with_remedy(finding, entry)


def _by_rules(rules: Sequence[Rule], seen: LogFacts) -> list[Finding]:
    """Stop at the first error that is understood: the later ones follow from it."""
    found = (
        [finding for rule in rules for finding in rule(error, seen)]
        for error in seen.failure.errors
    )
    return next(filter(None, found), [])[:1]


def _for_this_hardware(findings: Iterable[Finding], seen: LogFacts) -> Iterator[Finding]:
    """Replace findings about NVIDIA's software if the log is of other hardware."""
    for finding in findings:
        is_foreign = finding.cause in _OF_NVIDIA and seen.accelerator in accelerators()
        if is_foreign:
            yield accelerator_finding(seen, str(finding.evidence))
        elif finding.cause == "cpu-build-installed" and seen.platform == MACOS:
            yield finding._replace(message=Message("log.mac"), fix=Message("log.mac.fix"))
        else:
            yield finding


def diagnose_log(
    stream: IO[bytes], builds: Iterable[Build] = (), platform: Platform | None = None
) -> Diagnosis:
    """Return a log's findings. Pass ``platform`` if the system is known from elsewhere."""
    table = facts.load("logs.toml")
    signatures = {f"signature {number}": entry for number, entry in enumerate(table["signature"])}
    hits, excerpt = scan(stream, {**table["clue"], **signatures})
    seen = extract(hits, read_failure(excerpt), platform)
    possible = _possible_builds(seen, builds)
    # Two conclusions, which ``seen`` then shows like any clue.
    if "device" in hits and "progress" in hits and not seen.shows("gpu_failure", "traceback"):
        hits["computed"] = hits["progress"]
    if seen.archs and seen.gpus and not any(rules.arch_reasons(possible[0], target_of(seen))):
        hits["covered"] = hits["compiled_archs"]  # Paddle's own check is stricter than CUDA.
    is_over = seen.shows("success", "installed_later")
    situation = [*(() if is_over else failed_build(seen))] or _by_rules(OF_THE_SITUATION, seen)
    known = [
        *_signature_findings(signatures, seen, last_resort=False),
        *_missing_names(seen),
        *_both_packages(seen),
    ]
    if not seen.shows("success") and all(finding.cause in _OFTEN_ASIDE for finding in known):
        known += _by_rules(OF_WHAT_IS_MISSING, seen)
    if situation and situation[0].cause in ("frozen-app", "source-build"):
        known = [finding for finding in known if finding.cause not in _OF_AN_ENVIRONMENT]
    derived = [
        *_from_fit_rules(seen, possible),
        *_cudnn_of_another_major(seen, builds),
        *_cudnn_warning(seen),
    ]
    found = (
        _one_per_cause(_for_this_hardware([*situation, *known], seen), derived)
        or _one_per_cause(_incompatible_packages(seen))
        or list(_signature_findings(signatures, seen, last_resort=True))[:1]
        or _by_rules([failed_import], seen)
    )
    return Diagnosis(found, seen)


def _one_per_cause(stated: Iterable[Finding], derived: Iterable[Finding] = ()) -> list[Finding]:
    """Keep the first of each cause. A derived finding replaces it, and takes its evidence."""
    by_cause: dict[str, Finding] = {}
    for finding in stated:
        by_cause.setdefault(finding.cause, finding)
    for finding in derived:
        known = by_cause.get(finding.cause)
        by_cause[finding.cause] = finding._replace(evidence=known.evidence) if known else finding
    return sorted(by_cause.values(), key=lambda finding: finding.cause in _OFTEN_ASIDE)
