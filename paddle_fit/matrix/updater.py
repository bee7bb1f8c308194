"""Keeping the matrix current: stale sources are read again, and doubtful builds are opened."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from paddle_fit.errors import (
    BadInput,
    NetworkError,
    OperationFailed,
    Unreachable,
)
from paddle_fit.events import Reporter
from paddle_fit.matrix.merging import inspected
from paddle_fit.matrix.store import Store
from paddle_fit.model.build import PADDLE_SOURCE, PYPI_SOURCE, Build, Matrix, WheelFile
from paddle_fit.model.message import Message
from paddle_fit.model.urls import as_url, host_of, is_remote
from paddle_fit.net.mirrors import mirrors
from paddle_fit.threads import Task, in_parallel

if TYPE_CHECKING:
    from paddle_fit.matrix.scrape import Listing
    from paddle_fit.net.http import Http
    from paddle_fit.wheel.inspection import Inspection

FRESH_SECONDS = 7 * 86400
RETRY_SECONDS = 3600
_GONE = (403, 404, 410)


class MatrixUpdater:
    """Holds the matrix in use. A pinned one (``--matrix``) is never changed."""

    def __init__(
        self, store: Store, matrix: Matrix, http: Http, reporter: Reporter, pinned: bool = False
    ) -> None:
        self.matrix, self.pinned = matrix, pinned
        self._store, self._reporter = store, reporter
        self._patient, self._http = http, http.with_impatience()
        self.tried: set[str] = set()
        """URLs that this run has asked for, whatever the answer."""
        self.dead: set[str] = set()

    def _address(self, source: str) -> str:
        if source != PYPI_SOURCE:
            return source
        return self._http.adopt(as_url(self._http.config.index_url)).rstrip("/")

    def _is_stale(self, source: str) -> bool:
        if source not in (PYPI_SOURCE, PADDLE_SOURCE):
            return True
        last: Any = self._store.state()["reads"].get(source)
        if last is None and source == PYPI_SOURCE:
            import calendar

            from paddle_fit.net.pipconfig import PYPI

            made = calendar.timegm(time.strptime(self._store.bundled.created, "%Y-%m-%dT%H:%M:%SZ"))
            last = {"address": PYPI, "again": made + FRESH_SECONDS}
        return not last or last["address"] != self._address(source) or time.time() > last["again"]

    def refresh(self, sources: Sequence[str]) -> None:
        """Read the stale sources again, as far as that can be done without a long wait."""
        if self.pinned:
            return
        offline = self._http.offline
        stale = [s for s in sources if (s.startswith("file:") if offline else self._is_stale(s))]
        if stale:
            from paddle_fit.matrix.scrape import scrape

            if PADDLE_SOURCE in stale:
                self._try_file_hosts()
            self._apply(scrape(self._http, stale))

    def _try_file_hosts(self) -> None:
        """Beside the index, so that the waits for silent hosts overlap."""
        from paddle_fit.net.ranges import identify

        samples = {
            host_of(b.files[0].url): b.files[0].url
            for b in self.matrix
            if b.source == PADDLE_SOURCE
        }
        for url in {mirror for sample in samples.values() for mirror in mirrors(sample)}:
            Task(lambda url=url: identify(self._http, url)).start()  # type: ignore[misc]

    def update(self, sources: Sequence[str]) -> None:
        """Read the sources now. Fails only if none of them gave anything."""
        from paddle_fit.matrix.scrape import scrape

        listings = scrape(self._patient, sources)
        self._apply(listings)
        if not any(each.builds for each in listings):
            raise OperationFailed(Message("matrix.nothing-read"))

    def _apply(self, listings: list[Listing]) -> None:
        from paddle_fit.matrix.scrape import apply_listings

        reads = {}
        for source in dict.fromkeys(each.source for each in listings):
            pages = [each for each in listings if each.source == source]
            failed = [each for each in pages if not each.builds]
            if problems := list(dict.fromkeys(e.problem for e in failed if not e.host_is_silent)):
                first, more = problems[:2], len(problems) - 2
                self._reporter.warn(
                    Message("matrix.many-pages-failed", source=source, problems=first, more=more)
                    if more > 0
                    else Message("matrix.pages-failed", source=source, problems=first)
                )
            down = len(failed) == len(pages) or any(e.error and e.error.transient for e in failed)
            again = time.time() + (RETRY_SECONDS if down else FRESH_SECONDS)
            if not all(each.host_is_silent for each in pages):
                reads[source] = {"address": self._address(source), "again": again}
        if reads:
            bundled = self._store.named("bundled")
            self.matrix = self._store.commit(lambda m: apply_listings(m, listings, bundled), reads)

    def record(self, findings: Sequence[tuple[Build, WheelFile, Inspection]]) -> None:
        def change(matrix: Matrix) -> Matrix:
            return matrix.with_builds(
                inspected(matrix.get(build.key) or build, file, found)
                for build, file, found in findings
            )

        if self.pinned:
            changed = change(self.matrix)
            self.matrix = Matrix(changed, self.matrix.id, self.matrix.created)
        elif findings:
            self.matrix = self._store.commit(change)

    def can_ask(self, file: WheelFile) -> bool:
        if self.pinned or file.url in self.tried:
            return False
        return not is_remote(file.url) or not (
            self._http.offline or all(self._http.is_silent(host_of(u)) for u in mirrors(file.url))
        )

    def read(self, candidates: Sequence[tuple[Build, WheelFile]]) -> None:
        """Quick-read remote wheels; measure local ones, which costs only seconds."""
        self.tried.update(file.url for _, file in candidates)
        found = in_parallel(lambda candidate: self._read(candidate[1]), candidates)
        self.record([(*candidate, each) for candidate, each in zip(candidates, found) if each])

    def _read(self, file: WheelFile) -> Inspection | None:
        from paddle_fit.wheel.inspection import read_quickly
        from paddle_fit.wheel.opening import measure_wheel, open_wheel

        try:
            if not is_remote(file.url):
                return measure_wheel(self._http, file.link, self._reporter)
            url = self.answering_url(file)
            return (
                read_quickly(open_wheel(self._http, file.link._replace(url=url))) if url else None
            )
        except BadInput as error:
            self.dead.add(file.url)
            self._reporter.warn(error.cause)
        except Unreachable:
            pass
        except NetworkError as error:
            self._reporter.warn(error.cause)
        return None

    def answering_url(self, file: WheelFile) -> str | None:
        """The file's URL or a mirror's, whichever serves it. Notes the file if it is gone."""
        from paddle_fit.net.ranges import identify

        self.tried.add(file.url)
        statuses = []
        for url in mirrors(file.url):
            try:
                identify(self._http, url)
                return url
            except NetworkError as error:
                statuses.append(error.status)
        if any(status in _GONE for status in statuses):
            self.dead.add(file.url)
        return None

    def measure(self, builds: Sequence[Build]) -> int:
        """Scan one file of each build, saving after each. Returns how many failed."""
        from paddle_fit.wheel.opening import measure_wheel

        failures = 0
        for number, build in enumerate(builds, 1):
            file = max(
                build.files, key=lambda f: (not f.yanked, len(f.tag.partition("-")[0]), f.tag)
            )
            if not self.can_ask(file):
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
                self.record(
                    [(build, file, measure_wheel(self._patient, file.link, self._reporter))]
                )
            except (BadInput, OperationFailed) as error:
                failures += 1
                self._reporter.warn(error.cause)
        self.report_silent_hosts()
        return failures

    def download_and_measure(self, build: Build, file: WheelFile) -> None:
        """Through the download cache, for a wheel that is about to be needed whole."""
        from paddle_fit.wheel.opening import download_wheel, measure_with_progress

        archive = download_wheel(self._patient, file.link, self._reporter)
        self.record([(build, file, measure_with_progress(archive, self._reporter))])

    def report_silent_hosts(self) -> None:
        if hosts := sorted(self._http.silent_hosts):
            self._reporter.warn(Message("matrix.silent-hosts", hosts=hosts))
