"""Plans and machines in words."""

from __future__ import annotations

from collections.abc import Sequence

from paddle_fit.console.terminal import Terminal, table
from paddle_fit.console.wording import say
from paddle_fit.model.target import Target
from paddle_fit.model.versions import arch_list
from paddle_fit.resolver.plan import Plan, steering
from paddle_fit.resolver.rules import Fit


def tell(
    terminal: Terminal, plan: Plan, steps: Sequence[str], with_additions: bool = False
) -> None:
    """What was chosen, on what evidence, and why nothing newer. ``steps`` are left to the user."""
    build, coverage = plan.build, plan.build.coverage
    lines = [f"Target: {target}" for target in plan.targets] + [
        f"  {say(note)}" for note in plan.notes
    ]
    lines.append(
        f"Chosen: {build} from {build.source}"
        + ("" if build.fetched else "; its address is unconfirmed")
    )
    if build.is_gpu:
        lines.append(f"  Kernels for {arch_list(coverage.archs)} ({coverage.evidence.label}).")
    if with_additions:
        lines += [f"  Adds {need.text}: {need.why}." for need in steering(plan)]
    if plan.reasons:
        lines += ["Passed over:", *(f"  {reason}" for reason in plan.reasons)]
    lines += [f"Next: {step}" for step in steps]
    lines += [f"Warning: {warning}" for warning in plan.warnings]
    terminal.notice("\n".join(lines))


def candidates(verdicts: Sequence[Fit], chosen: Fit | None) -> str:
    def verdict(fit: Fit) -> str:
        if fit == chosen:
            return "CHOSEN"
        return "; ".join(reason.message for reason in fit.reasons) or "fits, but ranks lower"

    rows = [
        [
            f.build.version,
            f.build.variant,
            f.build.source,
            f.build.coverage.evidence.label,
            verdict(f),
        ]
        for f in verdicts
    ]
    return table([["version", "variant", "source", "evidence", "verdict"], *rows])


def machine(target: Target) -> str:
    system, driver = target.system, target.driver
    rows = [["GPU", str(gpu)] for gpu in target.gpus] or [
        ["GPU", f"none. {say(target.gpu_problem)}"]
    ]
    level = f" (up to CUDA {driver.cuda})" if driver.cuda else ""
    rows.append(["Driver", f"{driver.version or 'unknown'}{level}"])
    rows.append(["Python", f"{target.python.version} ({target.python.abi})"])
    places = [
        name for name, inside in (("WSL", system.wsl), ("container", system.container)) if inside
    ]
    rows.append(
        ["Platform", ", ".join([target.platform, *places, "AVX" if system.avx else "no AVX"])]
    )
    if not target.platform.is_windows:
        rows += [
            ["glibc", str(system.glibc or "none")],
            ["GLIBCXX", str(system.glibcxx or "unknown")],
        ]
    for name in dict.fromkeys(("cudart", "cublas", "cudnn", "nccl", *system.cuda_libraries)):
        library = system.cuda_libraries.get(name)
        rows.append(
            [
                name,
                f"{library.version or 'unknown version'}, {library.path}"
                if library
                else "not found",
            ]
        )
    return table(rows + [["Note", say(note)] for note in target.notes])
