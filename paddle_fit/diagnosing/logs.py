"""From a log to findings: known signatures, and the fit rules applied to what it shows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, NamedTuple

from paddle_fit import facts
from paddle_fit.diagnosing.logfacts import Hits, LogFacts, extract
from paddle_fit.diagnosing.scanner import Hit, scan
from paddle_fit.machine.distributions import assumed_system
from paddle_fit.machine.drivers import can_target
from paddle_fit.model.build import GPU_PROJECT, Build, release_of
from paddle_fit.model.evidence import Coverage, Evidence
from paddle_fit.model.findings import Finding, Remedy
from paddle_fit.model.message import Message
from paddle_fit.model.platform import LINUX, LINUX_AARCH64
from paddle_fit.model.target import Library, Python, Target
from paddle_fit.model.versions import dotted
from paddle_fit.resolver import cuda_supply, rules


class Diagnosis(NamedTuple):
    findings: list[Finding]
    facts: LogFacts


def target_of(seen: LogFacts) -> Target:
    platform = seen.platform or LINUX
    python = Python.usual(
        seen.python or dotted(facts.load("distributions.json")["default_python"]), platform
    )
    return Target(seen.gpus, seen.driver, python, platform, assumed_system(platform, None))


def _possible_builds(seen: LogFacts, builds: Iterable[Build]) -> list[Build]:
    if seen.archs:
        coverage = Coverage(seen.archs, Evidence.REPORTED, "the log")
        return [
            Build(
                GPU_PROJECT,
                seen.paddle or "0",
                LINUX,
                "",
                "",
                cuda=seen.runtime,
                coverage=coverage,
            )
        ]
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
        and seen.runtime in (None, build.cuda)
        and seen.platform in (None, build.platform)
    ]


def _failed(hits: Hits) -> bool:
    return "gpu_failure" in hits and "out_of_memory" not in hits


def _by_the_rules(seen: LogFacts, hits: Hits, builds: list[Build]) -> Iterator[Finding]:
    """Causes that no line states. They need a failure, or at least no sign of real work."""
    target, failed = target_of(seen), _failed(hits)
    if "computed" in hits and not failed:
        return
    line = hits["device"][0].line if "device" in hits else ""
    beyond = [
        gpu
        for gpu in seen.gpus
        if seen.runtime and seen.runtime.major and not can_target(seen.runtime, gpu.capability.arch)
    ]
    misses = [next(rules.arch_reasons(build, target), None) for build in builds]
    certain = all(build.coverage.evidence > Evidence.INFERRED for build in builds)
    unexplained = failed or ("other_error" not in hits and "out_of_memory" not in hits)
    if (
        misses
        and misses[0]
        and all(misses)
        and "device" in hits
        and (failed or (certain and unexplained))
    ):
        yield Finding(
            "arch-not-compiled",
            Message("finding.installed-build", reason=misses[0].message),
            Remedy.REINSTALL,
            line,
        )
    elif beyond and (
        failed
        or (unexplained and "success" not in hits and seen.runtime and seen.runtime.major < 11)
    ):
        yield Finding(
            "arch-not-compiled",
            Message("finding.beyond-the-toolkit", cuda=seen.runtime, gpu=beyond[0]),
            Remedy.REINSTALL,
            line,
        )
    running = Build(GPU_PROJECT, "0", target.platform, "", "", cuda=seen.runtime)
    if failed and (reason := next(rules.driver_reasons(running, target), None)):
        yield Finding(
            "driver-too-old",
            Message("finding.installed-build", reason=reason.message),
            Remedy.REINSTALL,
            line,
        )


def _cudnn_warning(hits: Hits, seen: LogFacts) -> Iterator[Finding]:
    """Paddle prints this even for equal versions, and on a clean install of some builds."""
    for hit in hits.get("cudnn_versions", ()):
        compiled, loaded = map(dotted, hit.groups)
        build = Build(
            GPU_PROJECT, "0", LINUX, "", "", cuda=seen.runtime or dotted("0"), cudnn=compiled
        )
        if cuda_supply.matches("cudnn", Library("", loaded), build):
            continue
        failed = _failed(hits)
        moved_on = any(
            name in hits for name in ("success", "progress", "other_error", "out_of_memory")
        )
        # cuDNN 9 keeps its ABI across minor versions, and Paddle itself pins an older one.
        tolerated = loaded.major == compiled.major >= 9
        if ("cudnn_failure" in hits and failed) or (not tolerated and (failed or not moved_on)):
            message = Message("finding.older-cudnn", compiled=compiled, loaded=loaded)
            yield Finding("cudnn-mismatch", message, Remedy.LINK, hit.line)


def _cudnn_of_another_major(
    hits: Hits, seen: LogFacts, builds: Iterable[Build]
) -> Iterator[Finding]:
    """A newer major draws no warning from Paddle, so the build's own has to be looked up."""
    majors = {b.cudnn.major for b in builds if b.cudnn and seen.runtime and b.cuda == seen.runtime}
    for hit in hits.get("cudnn_loaded", ()) if "cudnn_failure" in hits and _failed(hits) else ():
        if majors and dotted(hit.groups[0]).major not in majors and seen.platform != LINUX_AARCH64:
            message = Message(
                "finding.other-cudnn", cuda=seen.runtime, major=max(majors), loaded=hit.groups[0]
            )
            yield Finding("cudnn-mismatch", message, Remedy.LINK, hit.line)


def _stated(signature: Mapping[str, Any], hit: Hit) -> Finding:
    id, fields = f"log.{signature['id']}", dict(zip(("first", "second"), hit.groups))
    fix = Remedy(signature["remedy"]) if "remedy" in signature else Message(f"{id}.fix", **fields)
    return Finding(signature["cause"], Message(id, **fields), fix, hit.line)


def _signature_findings(
    signatures: Mapping[str, Any], hits: Hits, last_resort: bool
) -> list[Finding]:
    return [
        _stated(entry, hit)
        for name, entry in signatures.items()
        if entry.get("last_resort", False) == last_resort
        and not any(clue in hits for clue in entry.get("unless", ()))
        for hit in hits.get(name, ())[:1]
    ]


def _both_packages(hits: Hits) -> Iterator[Finding]:
    """Harmless if the GPU one came last, so the log must not show it working, or another error."""
    explained = "device" in hits or "gpu_success" in hits or "other_error" in hits
    for hit in hits.get("listed_cpu_package", ())[: 0 if explained else 1]:
        message = Message("finding.both-packages")
        yield Finding("cpu-build-installed", message, Remedy.REINSTALL, hit.line)


def diagnose_log(stream: IO[bytes], builds: Iterable[Build] = ()) -> Diagnosis:
    table = facts.load("logs.toml")
    signatures = {f"signature {number}": entry for number, entry in enumerate(table["signature"])}
    hits = scan(stream, {**table["clue"], **signatures})
    seen = extract(hits)
    possible = _possible_builds(seen, builds)
    if "device" in hits and "progress" in hits and not {"gpu_failure", "traceback"} & hits.keys():
        hits["computed"] = hits["progress"]
    if seen.archs and seen.gpus and not any(rules.arch_reasons(possible[0], target_of(seen))):
        hits["covered"] = hits["compiled_archs"]  # Paddle's own check is stricter than CUDA.
    stated = [*_signature_findings(signatures, hits, False), *_both_packages(hits)]
    derived = [
        *_by_the_rules(seen, hits, possible),
        *_cudnn_of_another_major(hits, seen, builds),
        *_cudnn_warning(hits, seen),
    ]
    return Diagnosis(_ordered(stated, derived) or _signature_findings(signatures, hits, True), seen)


def _ordered(stated: list[Finding], derived: list[Finding]) -> list[Finding]:
    """One for each cause. Those that are often only a consequence go last."""
    by_cause: dict[str, Finding] = {}
    for finding in stated:
        by_cause.setdefault(finding.cause, finding)
    for finding in derived:
        known = by_cause.get(finding.cause)
        by_cause[finding.cause] = finding._replace(evidence=known.evidence) if known else finding
    consequences = ("nccl", "no-gpu-visible", "no-matching-wheel")
    return sorted(by_cause.values(), key=lambda finding: finding.cause in consequences)
