"""All that goes into a lock besides the plan: hashes, index lines and its own command."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from paddle_fit.errors import BadInput, NetworkError
from paddle_fit.lockfile.earlier import warn_of_older_versions, with_locked_files
from paddle_fit.lockfile.record import record_of
from paddle_fit.lockfile.writing import Lock, is_pylock, pylock, requirements_lock
from paddle_fit.messages import Message
from paddle_fit.messages.credentials import without_credentials
from paddle_fit.model.build import PROJECTS, PYPI_SOURCE
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.options import InputNames, Options, Recipe
from paddle_fit.model.pip_command import flags
from paddle_fit.model.plan import Package, Plan
from paddle_fit.model.problem import DEFAULT_SOURCES, Problem
from paddle_fit.model.release import Release
from paddle_fit.model.urls import PYPI_FILES, Link, address_on_pypi, as_url, host_of, is_remote
from paddle_fit.net.pipconfig import PYPI, PipConfig
from paddle_fit.planning.channels import index_lines
from paddle_fit.planning.sources import Sources, named_sources


def _is_within(url: str, places: Iterable[str]) -> bool:
    if is_remote(url):
        return host_of(url) in map(host_of, places)
    return url.startswith(tuple(places))


class OwnSettings(NamedTuple):
    """Tells the files that came through pip's settings, which a colleague does not have."""

    named: list[str]
    """The places that the flags and the inputs name."""
    configured: list[str]
    has_a_mirror: bool
    """Whether the main index is one of the settings'. Its files may lie on any host."""

    @classmethod
    def of(cls, config: PipConfig, inputs: Inputs, options: Options) -> OwnSettings:
        """Tell the places apart. ``config`` has the flags and the inputs applied."""
        lines = [place for _, place in index_lines(inputs.options) if place]
        sources = (source for source in options.source if source.lower() not in DEFAULT_SOURCES)
        flags = filter(None, (options.index_url, *sources))
        named = list(map(as_url, (*lines, *flags, *inputs.routes.urls)))
        configured = list(map(as_url, (*config.extra_index_urls, *config.find_links)))
        index = as_url(config.index_url)
        return cls(named, configured, index.rstrip("/") != PYPI and index not in named)

    def supplied(self, release: Release, link: Link, plan: Plan) -> bool:
        if release.direct or link.url.startswith(PYPI_FILES):
            return False
        if release.name in PROJECTS:
            return plan.build.source == PYPI_SOURCE and self.has_a_mirror
        is_named = _is_within(link.url, self.named)
        return not is_named and (self.has_a_mirror or _is_within(link.url, self.configured))

    def as_on_pypi(self, package: Package, plan: Plan) -> Package:
        """Give PyPI's address in place of the author's, for a format that needs one."""
        release = package.release
        links = tuple(
            link._replace(url=address_on_pypi(release.name, link.filename))
            if self.supplied(release, link, plan)
            else link
            for link in release.links
        )
        return package._replace(release=release._replace(links=links))


def command_line(name: str, names: InputNames, options: Options, more: Sequence[str]) -> list[str]:
    """Return a lock's own command, without the flags that do not change what is locked."""
    deciding = options._replace(offline=False, conda_channel=None)
    words = ["paddle-fit", name, *names.as_words(), *flags(deciding), *more]
    return list(map(without_credentials, words))


def index_options(plan: Plan, options: Options, sources: Sources) -> list[tuple[str, str]]:
    """Return the places that the flags and the inputs name, but not those of pip's settings."""
    lines = index_lines(sources.inputs.options)
    if options.index_url:
        # The line drops every extra index that pip has so far, so those that are used follow it.
        hosts = {host_of(link.url) for release in plan.releases for link in release.links[:1]}
        extras = map(as_url, sources.http.config.extra_index_urls)
        used = (("--extra-index-url", url) for url in extras if host_of(url) in hosts - {""})
        others = (line for line in lines if line[0] != "--index-url")
        lines = [("--index-url", as_url(options.index_url)), *others, *used]
    urls = [
        link.url
        for release in plan.releases
        if release.name not in PROJECTS
        for link in release.links[:1]
    ]
    lines += [
        ("--find-links", source)
        for source in named_sources(options, sources.http)
        if source.startswith("file:") and any(url.startswith(source) for url in urls)
    ]
    return list(dict.fromkeys(lines))


class LockOutput(NamedTuple):
    path: Path | None
    """Its name decides the format. None if the lock is only printed."""
    command: Sequence[str]
    hashed: bool
    root: Path | None = None
    """The folder to which local paths are made relative, if any."""
    more_keys: Mapping[str, Any] = {}
    """What the command adds to the lock's record."""


def lock_text(
    plan: Plan, problem: Problem, sources: Sources, recipe: Recipe, output: LockOutput
) -> str:
    inputs = sources.inputs._replace(constraints=problem.constraints)
    if not plan.build.read:
        sources.reporter.warn(Message("lock.relatives-metadata"))
    packages = _with_hashes(plan, inputs, sources, output)
    packages = [with_locked_files(package, sources) for package in packages]
    warn_of_older_versions(plan, problem, sources.reporter)
    settings = OwnSettings.of(sources.http.config, inputs, recipe.options)
    by_name = [
        release.name
        for release in plan.releases
        if settings.supplied(release, release.links[0], plan)
    ]
    if by_name and is_pylock(output.path):
        sources.reporter.warn(Message("lock.from-own-settings", names=by_name))
    if is_pylock(output.path):
        packages = [settings.as_on_pypi(package, plan) for package in packages]
    # Otherwise the line would change each time that a colleague with or without a mirror locks.
    earlier = sources.locked_files.get(plan.build.project)
    if earlier and not earlier.requirement.url and plan.build.source == PYPI_SOURCE:
        by_name.append(plan.build.project)
    lock = Lock(
        plan,
        packages,
        output.command,
        {**record_of(recipe, plan, inputs, output.path), **output.more_keys},
        index_options(plan, recipe.options, sources),
        hashed=output.hashed,
        editables=inputs.editables,
        root=output.root,
        by_name=by_name,
    )
    return pylock(lock) if is_pylock(output.path) else requirements_lock(lock)


def _with_hashes(plan: Plan, inputs: Inputs, sources: Sources, output: LockOutput) -> list[Package]:
    """Download what has no hash yet. One that the user gave is checked, even with --no-hashes."""
    is_demanded = any(line.demanded_hashes for line in (*inputs.requirements, *inputs.constraints))
    unhashed = [release for release in plan.releases if not release.links[0].sha256]
    if not is_demanded and not (output.hashed and unhashed):
        return list(plan.packages)
    from paddle_fit._util import cache_upkeep
    from paddle_fit.environment import fetch, preparation

    no_files = [release for release in unhashed if not fetch.is_file(release.links[0])]
    if no_files and output.hashed and not is_pylock(output.path):
        raise BadInput(Message("lock.no-hash", name=no_files[0].name, url=no_files[0].links[0].url))
    demands = preparation.HashRequirements.of(inputs, plan.group)
    links = [release.links[0] for release in unhashed if output.hashed or demands.covers(release)]
    # The hash on these is only the user's own word.
    known = {(file.url, file.sha256) for build in sources.builds.matrix for file in build.files}
    links += [
        link
        for release in plan.releases
        if (link := release.links[0]).sha256
        and (release.direct or release.name in PROJECTS)
        and demands.covers(release)
        and (link.url, link.sha256) not in known
    ]
    try:
        with cache_upkeep.using(sources.http.cache):
            downloads = fetch.Downloads(sources.http, links, fetch.in_any_form)
            files = downloads.fetch(Message("lock.hashing"), sources.reporter)
    except NetworkError as error:
        preparation.with_hosts_hint(error, plan).add_hint(Message("lock.no-hashes-hint"))
        raise
    demands.require_matching(plan.releases, files)
    hashed = {link: link._replace(sha256=file.sha256) for link, file in files.items()}
    return [
        Package(
            release._replace(links=tuple(hashed.get(link, link) for link in release.links)), via
        )
        for release, via in plan.packages
    ]
