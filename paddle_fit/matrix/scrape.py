"""Reading the sources' pages, and folding what they list into a matrix."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from paddle_fit import facts
from paddle_fit.errors import BadInput, NetworkError, Unreachable
from paddle_fit.matrix.hosted import with_documented_facts
from paddle_fit.matrix.merging import best_of, was_replaced
from paddle_fit.matrix.naming import decode, group
from paddle_fit.model.build import (
    CPU_PROJECT,
    GPU_PROJECT,
    PADDLE_SOURCE,
    PROJECTS,
    PYPI_SOURCE,
    Build,
    Matrix,
)
from paddle_fit.model.evidence import Evidence
from paddle_fit.model.link import Link
from paddle_fit.model.message import Message, Words
from paddle_fit.model.urls import as_url, is_remote, local_path
from paddle_fit.net.http import Http
from paddle_fit.net.pages import fetch_page
from paddle_fit.threads import in_parallel

MAX_CHANNELS = 64
_CHANNEL = r"(?:cu\d{2,4}|cudnnin|cpu)"


class Listing(NamedTuple):
    """What one page gave."""

    source: str
    page: str
    builds: Sequence[Build] = ()
    error: NetworkError | None = None
    links: Sequence[Link] = ()

    @property
    def problem(self) -> Words:
        return self.error.cause if self.error else Message("matrix.no-wheel-listed", page=self.page)

    @property
    def host_is_silent(self) -> bool:
        return isinstance(self.error, Unreachable)


def _read(http: Http, source: str, page: str) -> Listing:
    try:
        links = fetch_page(http, page).links
    except NetworkError as error:
        return Listing(source, page, error=error)
    return Listing(source, page, group(decode(link, source, page) for link in links), links=links)


def _channel_pages(root: str, channels: Sequence[str]) -> list[str]:
    return [
        f"{root.rstrip('/')}/{channel}/{CPU_PROJECT if channel == 'cpu' else GPU_PROJECT}/"
        for channel in sorted(set(channels))[:MAX_CHANNELS]
    ]


def _listed_folders(listing: Listing) -> list[str]:
    return [
        link.url.rstrip("/").removesuffix("/index.html").rpartition("/")[2]
        for link in listing.links
    ]


def _listed_channels(listing: Listing) -> list[str]:
    return [name for name in _listed_folders(listing) if re.fullmatch(_CHANNEL, name)]


def _scrape_pypi(http: Http) -> list[Listing]:
    index = http.adopt(as_url(http.config.index_url)).rstrip("/")
    return in_parallel(lambda project: _read(http, PYPI_SOURCE, f"{index}/{project}/"), PROJECTS)


def _scrape_paddle(http: Http) -> list[Listing]:
    known = facts.load("sources.json")
    root = known["channel_root"]

    def read(page: str) -> Listing:
        return _read(http, PADDLE_SOURCE, page)

    pages = [*_channel_pages(root, known["channels"]), *known["link_pages"]]
    top, *listings = in_parallel(read, [root, *pages], workers=32)
    new_pages = [page for page in _channel_pages(root, _listed_channels(top)) if page not in pages]
    return listings + in_parallel(read, new_pages)


def _scrape_folder(source: str) -> list[Listing]:
    folder = local_path(source)
    if not folder.exists():
        raise BadInput(Message("matrix.no-such-source", folder=folder))
    # As deep as Paddle's own layout: stable/<channel>/<project>/<file>.
    paths = sorted(p for depth in range(4) for p in folder.glob("*/" * depth + "paddlepaddle*.whl"))
    links = [Link(as_url(str(path)), size=path.stat().st_size) for path in paths or [folder]]
    return [Listing(source, source, group(decode(link, source) for link in links))]


def _scrape_address(http: Http, source: str, page: str) -> list[Listing]:
    """A page of links, a project page, an index, or a listing of channels."""
    if page.endswith(".whl"):
        return [Listing(source, page, group([decode(Link(page), source)]))]
    top = _read(http, source, page)
    if top.builds or (top.error and top.error.status is None):
        return [top]
    folder = page.rstrip("/")
    if page == folder and not folder.endswith((".html", ".htm")) and not top.links:
        return _scrape_address(http, source, f"{folder}/")
    if "stable" in _listed_folders(top) and folder == source.rstrip("/"):
        return _scrape_address(http, source, f"{folder}/stable/")
    channels = _channel_pages(page, _listed_channels(top))
    pages = channels or [f"{folder}/{project}/" for project in PROJECTS]
    listings = in_parallel(lambda each: _read(http, source, each), pages)
    return listings if channels else [each for each in listings if each.builds] or [top]


def scrape(http: Http, sources: Sequence[str]) -> list[Listing]:
    def one(source: str) -> list[Listing]:
        if source == PYPI_SOURCE:
            return _scrape_pypi(http)
        if source == PADDLE_SOURCE:
            return _scrape_paddle(http)
        if not is_remote(source) and not source.endswith((".html", ".htm")):
            return _scrape_folder(source)
        return _scrape_address(http, source, source)

    return [listing for listings in in_parallel(one, sources) for listing in listings]


def _from_twin(build: Build, known: Matrix) -> Build:
    """A mirror's build: the same bytes as a known one, or at least the same name and channel."""
    hashes = {file.sha256 for file in build.files} - {None}
    twins = [other for other in known if other.version == build.version and other.key != build.key]
    for other in twins:
        if hashes and hashes <= {file.sha256 for file in other.files} and other.read:
            return best_of(build, other)
    for other in twins:
        alike = (build.cuda, build.platform, build.flavour) == (
            other.cuda,
            other.platform,
            other.flavour,
        )
        if alike and other.source == PADDLE_SOURCE and other.coverage.evidence:
            basis = "the build of the same name on Paddle's hosts"
            coverage = other.coverage._replace(evidence=Evidence.INFERRED, basis=basis)
            return build._replace(coverage=coverage, requires=other.requires, cudnn=other.cudnn)
    return build


def _updated(build: Build, matrix: Matrix, bundled: Matrix) -> Build:
    earlier = matrix.get(build.key) or bundled.get(build.key)
    if earlier and not was_replaced(build, earlier):
        build = best_of(build, earlier)
        if build.source == PADDLE_SOURCE and earlier.fetched:
            # Paddle's pages drop old files that are still served.
            files = {file.tag: file for file in (*earlier.files, *build.files)}
            build = build._replace(files=tuple(sorted(files.values())))
        return build
    if build.source == PADDLE_SOURCE:
        return with_documented_facts(build, matrix)
    return build if build.source == PYPI_SOURCE else _from_twin(build, matrix)


def apply_listings(matrix: Matrix, listings: Sequence[Listing], bundled: Matrix) -> Matrix:
    """A page that failed or was empty changes nothing."""
    listed = group(
        build._replace(files=(file,))
        for listing in listings
        for build in listing.builds
        for file in build.files
    )
    complete = {(build.source, build.project) for build in listed} - {
        (listing.source, project)
        for listing in listings
        for project in PROJECTS
        if listing.source == PADDLE_SOURCE or (not listing.builds and listing.source != PYPI_SOURCE)
    }
    kept = Matrix(build for build in matrix if (build.source, build.project) not in complete)
    return kept.with_builds(_updated(build, matrix, bundled) for build in listed)
