"""What one command works with, each part made when it is first needed."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from paddle_fit.cache.folder import Cache
from paddle_fit.events import Reporter
from paddle_fit.machine.describe import describe
from paddle_fit.machine.interpreter import Environment, find_interpreter, probe_environment
from paddle_fit.matrix.store import Store
from paddle_fit.model.build import Matrix
from paddle_fit.model.inputs import Inputs
from paddle_fit.model.options import Options
from paddle_fit.model.target import Target
from paddle_fit.model.urls import as_url, is_remote
from paddle_fit.resolver.selection import DEFAULT_SOURCES

if TYPE_CHECKING:
    from packaging.version import Version

    from paddle_fit.index.catalog import IndexCatalog
    from paddle_fit.matrix.updater import MatrixUpdater
    from paddle_fit.net.http import Http


class Session:
    def __init__(self, options: Options, reporter: Reporter | None = None) -> None:
        self.options = options
        self.reporter = reporter or Reporter()
        self.cache = Cache()
        self.store = Store(self.cache, self.reporter)

    @cached_property
    def environment(self) -> Environment:
        return probe_environment(find_interpreter(self.options.python))

    @cached_property
    def targets(self) -> tuple[Target, ...]:
        return describe(self.options).targets

    @cached_property
    def http(self) -> Http:
        from paddle_fit.net.http import Http
        from paddle_fit.net.pipconfig import read_pip_config

        # Only the site file depends on the interpreter, which is not worth starting for that.
        known = (
            self.environment.prefix if self.options.python or "environment" in vars(self) else None
        )
        config = read_pip_config(
            known or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        )
        if self.options.index_url:
            config = config._replace(index_url=self.options.index_url, no_index=False)
        return Http(config, self.cache, self.options.offline)

    @cached_property
    def _stored_matrix(self) -> Matrix:
        return self.store.named(self.options.matrix or "current")

    @cached_property
    def learner(self) -> MatrixUpdater:
        from paddle_fit.matrix.updater import MatrixUpdater

        return MatrixUpdater(
            self.store, self._stored_matrix, self.http, self.reporter, bool(self.options.matrix)
        )

    @property
    def matrix(self) -> Matrix:
        return self.learner.matrix

    def source_named(self, text: str) -> str:
        if text.strip().lower() in DEFAULT_SOURCES:
            return text.strip().lower()
        return self.http.adopt(text) if is_remote(text) else as_url(text)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self.source_named, self.options.source))) or DEFAULT_SOURCES

    def read_inputs(
        self,
        arguments: Sequence[str] = (),
        files: Sequence[str] = (),
        constraints: Sequence[str] = (),
        targets: Sequence[Target] = (),
    ) -> Inputs:
        """``targets`` are all that the inputs may be resolved for, if not the session's own."""
        from paddle_fit.index.reader import read_inputs
        from paddle_fit.model.tags import markers

        if not self.options.describes_another_machine and not self.options.target:
            _ = self.environment
        inputs = read_inputs(
            self.http,
            arguments,
            files,
            constraints,
            lambda: [markers(t) for t in targets or self.targets],
        )
        for warning in inputs.warnings:
            self.reporter.warn(warning)
        self.adopt(inputs)
        return inputs

    def adopt(self, inputs: Inputs) -> None:
        """Let the files' index options join pip's own. The flag still wins."""
        config = self.http.config.with_options(inputs.options)
        if self.options.index_url:
            config = config._replace(index_url=self.options.index_url)
        folders = [self.source_named(each) for each in self.options.source]
        self.http.reconfigure(
            config._replace(
                find_links=(*config.find_links, *(f for f in folders if f.startswith("file:")))
            )
        )

    def catalog(
        self,
        targets: Sequence[Target],
        inputs: Inputs,
        fresh: bool = False,
        http: Http | None = None,
        locked: Mapping[str, Version] | None = None,
    ) -> IndexCatalog:
        from paddle_fit.index.catalog import IndexCatalog
        from paddle_fit.model.tags import markers
        from paddle_fit.resolver.rules import tags_for, widest_tags

        oldest = min(targets, key=lambda target: target.system.glibc or ())
        return IndexCatalog(
            http or self.http,
            markers(oldest)["python_full_version"],
            tags_for(oldest.python, oldest.platform, oldest.system.glibc),
            widest_tags(oldest.python, oldest.platform),
            inputs.links,
            {
                each.name: each.hashes
                for each in (*inputs.requirements, *inputs.constraints)
                if each.hashes
            },
            fresh,
            self.reporter,
            locked,
        )
