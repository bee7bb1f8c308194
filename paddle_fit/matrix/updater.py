"""Keeping the matrix current: stale sources are read again, and doubtful builds are opened.

What reads pages and wheels is imported when it is needed: it would add a fifth to the time of a
``resolve`` that the snapshot answers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from paddle_fit._util.threads import Task, in_parallel
from paddle_fit.errors import BadInput, NetworkError, OperationFailed, RangesUnsupported
from paddle_fit.matrix.hosts import Hosts, pin_in_doubt
from paddle_fit.matrix.merging import (
    contradicts,
    inspected,
    is_on_pypi,
    is_other_index,
    source_of_index,
    stored_row,
    view_for_index,
    with_inferred_facts,
    without_learned_facts,
)
from paddle_fit.matrix.store import Store
from paddle_fit.messages import Message
from paddle_fit.model.build import PADDLE_SOURCE, PYPI_SOURCE, Build, Matrix, WheelFile
from paddle_fit.model.events import Reporter
from paddle_fit.model.urls import as_url, host_of, is_remote
from paddle_fit.net.http import Http, mirror_advice, mirrors
from paddle_fit.net.ranges import identify

if TYPE_CHECKING:
    from paddle_fit.matrix.confirming import Revalidator
    from paddle_fit.matrix.scrape import ScrapedPage
    from paddle_fit.wheel.inspection import Inspection

Candidates = Sequence[tuple[Build, WheelFile]]


def _newest_python_last(file: WheelFile) -> tuple[bool, int, str]:
    return not file.yanked, len(file.tag.partition("-")[0]), file.tag


class MatrixUpdater:
    """Holds the matrix in use. A pinned one (``--matrix``) is never changed."""

    def __init__(
        self, store: Store, matrix: Matrix, http: Http, reporter: Reporter, *, pinned: bool = False
    ) -> None:
        self.pinned = pinned
        self._store = store
        self._stored = matrix
        self._reporter = reporter
        self._http = http
        self._hosts = Hosts(http, reporter)
        self._tried: set[str] = set()
        self._refreshed: set[str] = set()
        self._failed_pages: list[ScrapedPage] = []
        self.dead = self._hosts.dead
        """URLs that this run has found not to serve a wheel."""

    @cached_property
    def _index(self) -> str:
        """The source that the builds of pip's index are stored under."""
        return source_of_index(self._http.adopt(as_url(self._http.config.index_url)).rstrip("/"))

    @property
    def matrix(self) -> Matrix:
        """The snapshot, with the builds of pip's index as ``pypi``."""
        return view_for_index(self._stored, self._index)

    @property
    def snapshot(self) -> Matrix:
        return self._stored

    @cached_property
    def _bundled(self) -> Matrix:
        return self._store.named("bundled")

    @cached_property
    def _revalidator(self) -> Revalidator:
        from paddle_fit.matrix.confirming import Revalidator

        return Revalidator(self._hosts, self._reporter)

    def _row(self, build: Build) -> Build:
        return stored_row(build, self._stored, self._index)

    def _stored_name(self, source: str) -> str:
        return self._index if source == PYPI_SOURCE else source

    def commit(self, change: Callable[[Matrix], Matrix]) -> None:
        if self.pinned:
            self._stored = Matrix(change(self._stored), self._stored.id, self._stored.created)
        else:
            self._stored = self._store.commit(change)

    def refresh(self, sources: Sequence[str], *, thorough: bool = False) -> None:
        """Read the stale sources again. ``thorough`` is for a lock or an install."""
        self._hosts.thorough = thorough
        if self.pinned:
            return
        stale = list(filter(self._is_stale, sources))
        self._refreshed.update(map(self._stored_name, stale))
        if PADDLE_SOURCE in stale:
            self._probe_file_hosts()
        if stale:
            # A first run usually finds PyPI as it was when the bundled snapshot was made.
            is_bundled = self._stored.id == self._store.bundled.id and self._index == PYPI_SOURCE
            on_pypi = [build for build in self._stored if build.source == PYPI_SOURCE]
            self._scrape(stale, self._hosts.http_for, on_pypi if is_bundled else ())
        elif not self._http.offline and self._store.current_id != self._stored.id:
            self._stored = self._store.current()  # The plan for another target has read them.

    def _is_stale(self, source: str) -> bool:
        name = self._stored_name(source)
        if name in self._refreshed:  # Once in a run, however often it plans.
            return False
        return source.startswith("file:") if self._http.offline else self._store.is_due(name)

    def _probe_file_hosts(self) -> None:
        """Try them in the background, so that the waits for silent hosts overlap."""
        urls = (build.files[0].url for build in self.matrix if build.source == PADDLE_SOURCE)
        samples = {host_of(url): url for url in urls}
        for url in {mirror for sample in samples.values() for mirror in mirrors(sample)}:
            Task(partial(identify, self._hosts.fail_fast_http, url)).start()

    def update(self, sources: Sequence[str]) -> None:
        """Read the sources now. Fail only if none of them lists a build."""
        if not any(page.builds for page in self._scrape(sources, lambda _: self._http)):
            raise OperationFailed(Message("matrix.nothing-read"))
        builds = [build for build in self.matrix if build.source in sources]
        self.confirm(
            [(build, max(build.files, key=lambda file: bool(file.fingerprint))) for build in builds]
        )

    def _scrape(
        self,
        sources: Sequence[str],
        http_for: Callable[[str], Http],
        expected: Sequence[Build] = (),
    ) -> list[ScrapedPage]:
        from paddle_fit.matrix.scrape import apply_listings, failure_warning, lifetime, scrape

        def read(source: str) -> list[ScrapedPage]:
            name = self._stored_name(source)
            pages = scrape(http_for(name), source, expected)
            if warning := failure_warning(source, pages):
                self._reporter.warn(warning)
            return [page.stored_as(name) for page in pages]

        answered = []
        for pages in in_parallel(read, sources):
            self._failed_pages += [page for page in pages if page.may_hide_builds]
            if not all(page.host_is_silent for page in pages):
                answered.append(pages)
        listings = [page for pages in answered for page in pages]
        if listings:
            self._stored = self._store.commit(
                lambda matrix: apply_listings(matrix, listings, self._bundled),
                {pages[0].source: lifetime(pages, self._bundled) for pages in answered},
            )
        return listings

    def confirm(self, candidates: Candidates) -> bool:
        """Forget what was learned from files that have changed. Return whether to judge again.

        It is called for the best build and every build that ranks above it, before ``read``.
        """
        if self.pinned:
            return False
        rows = [
            (row, file)
            for build, file in candidates
            if not is_on_pypi(file)
            and ((row := self._row(build)).read or is_other_index(row.source))
            and self._hosts.may_answer(row.source, file)
        ]
        outdated = self._revalidator.outdated(rows) if rows else []
        if outdated:
            self.commit(partial(self._with_inferred, outdated))
            return True
        # A build that was learned from its file for another Python may differ in this one.
        unopened = [
            (row, file)
            for row, file in rows
            if not file.fingerprint
            and any(other.fingerprint for other in row.files)
            and self.can_read(file)
        ]
        self.read(unopened)
        return bool(unopened)

    def _with_inferred(self, builds: Sequence[Build], matrix: Matrix) -> Matrix:
        return matrix.with_builds(
            with_inferred_facts(build, matrix, self._bundled) for build in builds
        )

    def record(self, findings: Sequence[tuple[Build, WheelFile, Inspection]]) -> None:
        """Store what was found in these files."""
        if not findings:
            return
        identified = [
            (build, file, self._revalidator.with_fingerprint(file, found))
            for build, file, found in findings
        ]

        def change(matrix: Matrix) -> Matrix:
            for build, file, found in identified:
                row = stored_row(build, matrix, self._index)
                if contradicts(found, row, file):
                    row = without_learned_facts(row)
                matrix = matrix.with_builds([inspected(row, file, found)])
            return matrix

        self.commit(change)

    def _source_of(self, file: WheelFile) -> str:
        """Return a source that lists the file, preferring one whose requests are retried."""
        sources = {
            self._row(build).source
            for build in self.matrix
            if any(other.url == file.url for other in build.files)
        }
        return min(
            sources, key=lambda source: self._hosts.http_for(source).fail_fast, default=file.url
        )

    def can_read(self, file: WheelFile) -> bool:
        if self.pinned or file.url in self._tried or file.url in self.dead:
            return False
        if self._http.offline or not is_remote(file.url):
            return not is_remote(file.url)
        return self._hosts.may_answer(self._source_of(file), file)

    def read(self, candidates: Candidates) -> None:
        """Read what remote wheels declare, and measure local ones, which takes only seconds."""
        self._tried.update(file.url for _, file in candidates)
        results = in_parallel(lambda pair: self._read(*pair), candidates)
        self.record([(*pair, found) for pair, found in zip(candidates, results) if found])

    def _read(self, build: Build, file: WheelFile) -> Inspection | None:
        from paddle_fit.wheel.inspection import (
            download_wheel,
            measure_wheel,
            open_wheel,
            read_declared,
        )

        def inspect(http: Http, url: str) -> Inspection:
            if not is_remote(url):
                return measure_wheel(http, file.link, self._reporter)
            try:
                return read_declared(open_wheel(http, file.link._replace(url=url)))
            except RangesUnsupported:
                if not self._hosts.is_locked(file):
                    raise
                return read_declared(download_wheel(self._http, file.link, self._reporter))

        return self._hosts.request_file(self._row(build).source, file, inspect)

    def answering_url(self, file: WheelFile) -> str | None:
        """Return the file's URL or a mirror's, whichever serves it. Note a file that is gone."""

        def answering(http: Http, url: str) -> str:
            http.retrying(lambda: identify(http, url))
            return url

        self._tried.add(file.url)
        return self._hosts.request_file(self._source_of(file), file, answering)

    def hold(self, locked_url: str) -> str:
        """Note the Paddle that an earlier lock pins, and return its URL as the matrix has it."""
        self._hosts.locked_url = locked_url
        return locked[1].url if (locked := self._locked()) else locked_url

    def _locked(self) -> tuple[Build, WheelFile] | None:
        urls = mirrors(self._hosts.locked_url or "")
        return next(
            ((build, file) for build in self.matrix for file in build.files if file.url in urls),
            None,
        )

    def require_locked_build(self, chosen: WheelFile | None) -> None:
        """Fail if a fault, and not a fact, may be why the locked Paddle was not chosen."""
        if (url := self._hosts.locked_url) is None:
            return
        locked = self._locked()
        doubts = self._hosts.doubts
        if locked is None:
            doubts = [page.problem for page in self._failed_pages if self._may_list(page, url)]
        elif locked[0].read:
            return
        elif chosen and self._hosts.is_locked(chosen):
            # Paddle's own builds are locked from the data files wherever its hosts are blocked.
            if locked[0].source == PADDLE_SOURCE:
                return
        elif not self._http.offline and not self._hosts.may_answer(locked[0].source, locked[1]):
            if locked[0].coverage.evidence:
                return
            doubts = [Message("net.no-answer", host=host_of(url))]
        if doubts:
            raise pin_in_doubt(url, doubts[0])

    def _may_list(self, page: ScrapedPage, url: str) -> bool:
        if page.source not in (PYPI_SOURCE, PADDLE_SOURCE):
            return True
        usual = {
            host_of(build.files[0].url) for build in self._bundled if build.source == page.source
        }
        return not usual.isdisjoint(map(host_of, mirrors(url)))

    def measure(self, builds: Sequence[Build]) -> int:
        """Scan one file of each build, saving after each. Return how many failed."""
        from paddle_fit.wheel.inspection import measure_wheel

        failures = 0
        for number, build in enumerate(builds, 1):
            file = max(build.files, key=_newest_python_last)
            if not self.can_read(file):
                failures += 1
                continue
            self._reporter.notice(
                Message(
                    "matrix.measuring-build",
                    number=number,
                    count=len(builds),
                    build=build,
                    platform=build.platform,
                )
            )
            try:
                if is_remote(file.url) and not self.answering_url(file):
                    raise NetworkError(Message("net.no-answer", host=file.url))
                self.record([(build, file, measure_wheel(self._http, file.link, self._reporter))])
            except (BadInput, OperationFailed) as error:
                failures += 1
                self._reporter.warn(error.cause)
        self.report_silent_hosts()
        return failures

    def download_and_measure(self, build: Build, file: WheelFile) -> None:
        """Measure a wheel that is about to be needed whole, and keep its download."""
        from paddle_fit.wheel.inspection import download_wheel, measure_with_progress

        archive = download_wheel(self._http, file.link, self._reporter)
        self.record([(build, file, measure_with_progress(archive, self._reporter))])

    def report_silent_hosts(self) -> None:
        if not self._http.offline and (hosts := sorted(self._hosts.fail_fast_http.silent_hosts)):
            self._reporter.warn(Message("matrix.silent-hosts", hosts=hosts))
            for advice in filter(None, map(mirror_advice, hosts)):
                self._reporter.warn(advice)
