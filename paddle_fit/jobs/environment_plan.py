"""Planning against what an environment holds, changing as little as possible."""

from __future__ import annotations

from collections.abc import Mapping

from paddle_fit.errors import BadInput, NothingFits
from paddle_fit.installing.changes import broken_bystanders
from paddle_fit.installing.installed import INSTALLED_SOURCE, Distribution, InstalledPaddle
from paddle_fit.jobs.planning import Planner, request_for, require_gpus, selection_for
from paddle_fit.jobs.session import Session
from paddle_fit.machine.system import detect_system, with_libraries_tried
from paddle_fit.model.build import PROJECTS, Build
from paddle_fit.model.dependency import Dependency
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.target import Target
from paddle_fit.resolver.plan import Plan, Refusal, choose
from paddle_fit.resolver.provider import Request
from paddle_fit.resolver.selection import Selection, verdicts


def local_targets(session: Session) -> tuple[Target, ...]:
    """Flags and profiles may name other GPUs, but the interpreter and system are this one's."""
    environment, options = session.environment, session.options
    if not (options.target or options.describes_another_machine or options.glibc):
        return session.targets
    asked = session.targets[0]
    if (options.python_version and asked.python.version[:2] != environment.python.version[:2]) or (
        options.platform and asked.platform != environment.platform
    ):
        raise BadInput(
            f"{environment.executable} is {environment.python} on {environment.platform}, not "
            "what the flags describe.",
            "Pass --python PATH; or, for another machine, use `install --download-only DIR`.",
        )
    system = detect_system(environment)
    return tuple(
        target._replace(
            python=environment.python,
            platform=environment.platform,
            system=system._replace(
                wsl=system.wsl or target.system.wsl or target.platform.is_windows
            ),
            notes=(),
        )
        for target in session.targets
    )


class EnvironmentPlanner:
    def __init__(
        self,
        session: Session,
        inputs: Inputs,
        held: Mapping[str, Distribution],
        upgrade: bool = False,
        keep_paddle: bool = False,
        trust_system: bool = True,
    ) -> None:
        """``keep_paddle`` takes the installed build as it is, fit or not."""
        self._session, self._held, self._keep_paddle = session, held, keep_paddle
        self._targets = local_targets(session)
        system = self._targets[0].system
        if not trust_system:
            system = system._replace(cuda_libraries={})
        elif "cudnn" in system.cuda_libraries:
            system = with_libraries_tried(system)
        self._targets = tuple(
            t._replace(system=t.system._replace(cuda_libraries=system.cuda_libraries))
            for t in self._targets
        )
        self._selection = selection_for(session, inputs)
        self._catalog = session.catalog(self._targets, inputs, fresh=upgrade)
        request = request_for(session, inputs, self._targets[0])
        freed = {*PROJECTS, *(need.name for need in request.needs if upgrade)}
        freed |= {n for n in held if n.startswith("nvidia-") and held[n].has_lost_libraries}
        paddle = InstalledPaddle(dict(held))
        self._is_own = not paddle.distribution or session.environment.holds(
            paddle.distribution.info
        )
        self._request = request._replace(
            installed={name: each.release for name, each in held.items() if name not in freed},
            preferred_build=str(paddle.gpu.release.version) if paddle.gpu and not upgrade else None,
            complete=True,
        )
        self._upgrade = upgrade
        self._installed: Build | None = None
        if paddle.distribution and not paddle.damage:
            self._installed = paddle.build(session.environment, session.reporter)

    def plan(self) -> Plan:
        """Packages that the plan would break join it, until none is left."""
        request = self._request
        plan = self._plan(request)
        tried = {need.name for need in request.needs}
        while broken := {
            each.release.name: (each, need)
            for each, need in broken_bystanders(plan, self._held)
            if each.release.name not in tried
        }:
            for name, (distribution, need) in broken.items():
                tried.add(name)
                joined = request._replace(needs=(*request.needs, self._bystander(distribution)))
                try:
                    plan, request = self._plan(joined), joined
                except NothingFits:
                    self._session.reporter.warn(
                        f"{distribution} needs {need.text}, which this plan cannot give it."
                    )
        return plan

    def _bystander(self, distribution: Distribution) -> Dependency:
        """A user's own project must not give way to a stranger's of that name on the index."""
        name = distribution.release.name
        is_checkout = (
            distribution.info.suffix == ".egg-info"
            and not self._session.environment.holds(distribution.info)
        )
        stays = is_checkout or distribution.is_local
        return Dependency(
            name, name, origin="the environment", exactly=distribution.release if stays else None
        )

    def _with_installed_paddle(self, request: Request, selection: Selection) -> Plan | None:
        if self._installed is None:
            return None
        fits = verdicts(
            [self._installed],
            self._targets,
            selection._replace(sources=(INSTALLED_SOURCE,), pre=True),
        )
        if self._keep_paddle:
            fits = [fit._replace(reasons=()) for fit in fits]
        try:
            plan = choose(fits, self._targets, request, self._catalog)
        except Refusal:
            if self._keep_paddle:
                raise
            return None
        # Linking writes into Paddle's folder, which only the environment's own copy allows.
        return plan if self._is_own or not plan.link_arguments else None

    def _plan(self, request: Request) -> Plan:
        selection = self._selection
        if self._keep_paddle:
            selection = selection._replace(allow_cpu=True)
        # An installed CPU build is kept only if no GPU build turns out to fit.
        may_keep = self._installed and (
            self._installed.is_gpu or not self._targets[0].gpus or self._keep_paddle
        )
        if (
            may_keep
            and not self._upgrade
            and (kept := self._with_installed_paddle(request, selection))
        ):
            return kept
        if not selection.only_file and not request.preferred_build:
            require_gpus(self._session, self._targets)
        plan = Planner(self._session, self._targets, selection, request, self._catalog).plan()
        # With no GPU to judge by, only a lock or a repair of one definite build is no guess.
        alike = {f.build.cuda for f in plan.verdicts if f.build.version == request.preferred_build}
        if not selection.only_file and (
            alike != {plan.build.cuda} or plan.build.version != request.preferred_build
        ):
            require_gpus(self._session, self._targets)
        if self._installed and self._installed.files[0].url == plan.file.url:
            return self._with_installed_paddle(request, selection) or plan
        return plan
