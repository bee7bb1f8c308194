"""From a session and the user's requirements to a plan, learning on the way."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from paddle_fit.errors import BadInput, NothingFits, OperationFailed
from paddle_fit.jobs.session import Session
from paddle_fit.model.build import (
    CPU_PROJECT,
    GPU_PROJECT,
    PADDLE_SOURCE,
    PROJECTS,
    PYPI_SOURCE,
    Build,
)
from paddle_fit.model.dependency import Dependency, applies
from paddle_fit.model.inputs import Inputs, UserRequirement
from paddle_fit.model.release import Catalog
from paddle_fit.model.tags import markers
from paddle_fit.model.target import Target
from paddle_fit.model.urls import as_url, is_remote
from paddle_fit.resolver.plan import Plan, Refusal, choose
from paddle_fit.resolver.provider import Request
from paddle_fit.resolver.rules import Fault, Fit
from paddle_fit.resolver.selection import Selection, verdicts, worth_reading
from paddle_fit.resolver.stand_ins import StandIns
from paddle_fit.text import listing

NO_GPU_HINTS = (
    'Name the GPU and driver: --gpu "RTX 3090" --driver 535.54.03 --python-version 3.12',
    "Or pass --target FILE, saved there by `paddle-fit detect -o FILE` or `nvidia-smi -q`.",
    "Or take the CPU build: --allow-cpu",
)


def require_gpus(session: Session, targets: Sequence[Target]) -> None:
    for target in targets:
        if not target.gpus and not session.options.allow_cpu:
            where = f" in {target.label}" if target.label else ""
            raise NothingFits(
                f"No GPU was found{where}, and none was given.", [target.gpu_problem], NO_GPU_HINTS
            )


def request_for(session: Session, inputs: Inputs, target: Target) -> Request:
    def needs(entries: Sequence[UserRequirement]) -> tuple[Dependency, ...]:
        return tuple(
            Dependency.of(e.requirement, origin=e.origin)
            for e in entries
            if applies(e.requirement, markers(target))
        )

    request = Request(
        needs(inputs.requirements),
        needs(inputs.constraints),
        pre=session.options.pre,
        with_config_settings=frozenset(
            each.name
            for each in inputs.requirements
            if each.has_config_settings and applies(each.requirement, markers(target))
        ),
    )
    if "http" not in vars(session):
        return request
    config = session.http.config
    return request._replace(
        prereleases=config.prereleases, has_upload_cutoff=config.uploaded_prior_to is not None
    )


def selection_for(session: Session, inputs: Inputs) -> Selection:
    """The flags, narrowed by whatever the requirements say of Paddle itself."""
    sources = session.sources
    if not session.options.source and ("--no-index", "") in inputs.options:
        sources = tuple(
            session.source_named(value)
            for option, value in inputs.options
            if option == "--find-links"
        )
    selection = Selection.from_options(session.options, sources)
    if "http" in vars(session) and session.http.config.prereleases.side_of(GPU_PROJECT):
        selection = selection._replace(pre=True)
    for wanted in (*inputs.requirements, *inputs.constraints):
        requirement = wanted.requirement
        if wanted.name in PROJECTS and applies(requirement, markers(session.targets[0])):
            selection = selection._replace(paddle=selection.paddle & requirement.specifier)
            if requirement.url or wanted.hashes:
                selection = _for_one_file(session, selection, wanted)
    return selection


def _for_one_file(session: Session, selection: Selection, wanted: UserRequirement) -> Selection:
    """A locked Paddle: whichever source knows that file, by its URL or hash, judges it."""
    url = wanted.requirement.url and wanted.requirement.url.partition("#")[0]
    if url:
        session.learner.hold(url)
    knowing = [
        build.source
        for build in session.matrix
        if (url or build.source in selection.sources)
        and any(file.url == url or file.sha256 in wanted.hashes for file in build.files)
    ]
    return selection._replace(
        sources=tuple(knowing[:1]) or ((as_url(url),) if url else selection.sources),
        only_file=(url, wanted.hashes),
        allow_cpu=selection.allow_cpu or wanted.name == CPU_PROJECT,
    )


class Planner:
    def __init__(
        self,
        session: Session,
        targets: Sequence[Target],
        selection: Selection,
        request: Request,
        catalog: Catalog,
    ) -> None:
        self._session, self._targets = session, tuple(targets)
        self._selection, self._request, self._catalog = selection, request, catalog
        options = session.options
        has_folder = any(source.startswith("file:") for source in selection.sources)
        self._learns = not options.matrix and (has_folder or not options.offline)

    def plan(self) -> Plan:
        if not self._learns:
            return self._explained(lambda: self._choose(self._verdicts()))
        learner = self._session.learner
        try:
            learner.refresh(self._selection.sources, thorough=self._request.complete)
            plan = self._explained(self._learn_and_choose)
            learner.require_held(plan.file)
            return plan
        except NothingFits:
            learner.require_held(None)
            raise
        finally:
            learner.report_silent_hosts()

    def _verdicts(
        self, targets: Sequence[Target] = (), selection: Selection | None = None
    ) -> list[Fit]:
        targets = targets or self._targets
        builds = [
            b
            for b in self._session.matrix
            if not b.is_gpu or all(t.gpus for t in targets) or not self._selection.allow_cpu
        ]
        dead = self._session.learner.dead if self._learns else set()
        return verdicts(builds, targets, selection or self._selection, dead)

    def _choose(self, fits: Sequence[Fit]) -> Plan:
        plan = choose(fits, self._targets, self._request, self._catalog)
        return plan._replace(matrix_id=self._session.matrix.id)

    def _learn_and_choose(self) -> Plan:
        while True:
            fits = self._verdicts()
            if self._learn(fits, next((fit for fit in fits if fit.fits), None)):
                continue
            try:
                plan = self._choose(fits)
            except Refusal:
                if self._learn(fits, None):
                    continue
                raise
            if not self._learn(fits, plan.fit) and (confirmed := self._confirmed(plan)):
                return confirmed

    def _learn(self, fits: list[Fit], winner: Fit | None) -> bool:
        """Read the newest doubtful builds that could beat or be the winner, if any is left."""
        learner = self._session.learner
        ahead = fits.index(winner) + 1 if winner else len(fits)
        if learner.confirm([(f.build, f.file) for f in fits[:ahead] if f.file]):
            return True
        # A build of unknown CUDA ranks last in its release only until it is read.
        unplaced = [
            f
            for f in fits[ahead:]
            if winner and not f.build.cuda and f.build.release == winner.build.release
        ]
        doubtful = [
            f
            for f in (*fits[:ahead], *unplaced)
            if worth_reading(f, self._targets) and learner.can_ask(f.wheel)
        ]
        if doubtful:
            learner.read(
                [
                    (f.build, f.wheel)
                    for f in doubtful
                    if f.build.release == doubtful[0].build.release
                ]
            )
            return True
        return self._request.complete and self._measure_unknown(fits[:ahead])

    def _measure_unknown(self, fits: list[Fit]) -> bool:
        """A lock or an install fetches the wheel anyway, so lack of evidence need not stop it."""
        for fit in fits:
            # Paddle's own pages hold too many old builds to try them all.
            named = fit.build.source != PADDLE_SOURCE or self._selection.only_file
            unknown = not fit.build.coverage.evidence and not fit.build.needs
            if named and unknown and {reason.fault for reason in fit.reasons} == {Fault.EVIDENCE}:
                self._session.learner.download_and_measure(fit.build, fit.wheel)
                return True
        return False

    def _confirmed(self, plan: Plan) -> Plan | None:
        """Paddle's pages and docs name files that are gone, so the winner must answer."""
        learner, file = self._session.learner, plan.file
        if (
            plan.build.source == PYPI_SOURCE
            or not is_remote(file.url)
            or self._session.options.offline
        ):
            return plan
        url = learner.answering_url(file)
        if file.url in learner.dead:
            return None
        return plan.served_from(url) if url else plan

    def _explained(self, attempt: Callable[[], Plan]) -> Plan:
        try:
            return attempt()
        except Refusal as refusal:
            from paddle_fit.resolver.advice import advise

            self._require_builds()
            clashed = any(
                r.fault is Fault.REQUIREMENTS for fit in refusal.verdicts for r in fit.reasons
            )
            # The index's answers hold for this Python only, so other machines get stand-ins.
            catalog = self._catalog if clashed else StandIns()

            def winner(targets: Sequence[Target], selection: Selection) -> Build | None:
                try:
                    fits = [fit for fit in self._verdicts(targets, selection) if fit.fits]
                    return choose(fits, targets, self._request, catalog).build
                except (NothingFits, BadInput, OperationFailed):
                    return None

            if not refusal.verdicts:
                refusal.reasons = [
                    f"No build for {listing({t.platform for t in self._targets})} from "
                    f"{listing(self._selection.sources)} matches the flags."
                ]
            refusal.suggestions = advise(self._targets, self._selection, refusal.verdicts, winner)
            refusal.hint = "\n".join(refusal.suggestions)
            raise

    def _require_builds(self) -> None:
        sources = self._selection.sources
        if not any(build.source in sources for build in self._session.matrix):
            error = OperationFailed if any(map(is_remote, sources)) else BadInput
            raise error(
                f"No Paddle wheel is known from {listing(sources, 'or')}.",
                "Check the address; `paddle-fit matrix update` with the same --source reads it "
                "now.",
            )
