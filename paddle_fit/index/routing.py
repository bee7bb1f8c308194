"""Packages that come from an index of their own, and never from pip's."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from paddle_fit.errors import NetworkError
from paddle_fit.events import Reporter
from paddle_fit.index.listings import Listed, Listings
from paddle_fit.model.link import Link
from paddle_fit.model.routes import Index, Routes
from paddle_fit.model.urls import host_of
from paddle_fit.net.http import Http

_FORBIDS_WHAT_IT_LACKS = "download.pytorch.org"


class Router:
    def __init__(
        self, routes: Routes, http: Http, reporter: Reporter, project_of: Callable[[Link], object]
    ) -> None:
        self._routes, self._http, self._project_of = routes, http, project_of
        # Every file counts: a package with no wheel for this system is still that index's.
        self._listings = Listings(http, reporter, lambda _: True, ["all"])

    def _links(self, index: Index, name: str, refresh: bool) -> list[Link]:
        """A fault is never taken for absence, or a stranger's package would get its turn."""
        url = self._http.adopt(index.url)
        page = url if index.is_flat else f"{url.rstrip('/')}/{name}/"
        try:
            listed = self._listings.page(page, refresh)
        except NetworkError as error:
            forbids = error.status == 403 and host_of(url) == _FORBIDS_WHAT_IT_LACKS
            if index.is_flat or not (forbids or error.status in (404, 410)):
                raise
            self._listings.note_absent(page)
            return []
        return [link for link in listed.links if self._project_of(link) == name]

    def _first_that_has(self, indexes: Iterable[Index], name: str, refresh: bool) -> Listed | None:
        found = (self._links(index, name, refresh) for index in indexes)
        return next((Listed(links) for links in found if links), None)

    def ahead(self, name: str, refresh: bool) -> Listed | None:
        """None leaves the package to pip's indexes."""
        if index := dict(self._routes.pinned).get(name):
            return Listed(self._links(index, name, refresh))
        return self._first_that_has(self._routes.first, name, refresh)

    def behind(self, name: str, refresh: bool) -> Listed | None:
        return self._first_that_has(self._routes.last, name, refresh)
