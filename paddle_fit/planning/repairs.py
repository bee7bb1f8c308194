"""The two ways to replace a Paddle that does not work: the nearest release, and the newest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from packaging.version import Version

from paddle_fit.model.inputs import Inputs, UserRequirement, parse_requirement
from paddle_fit.model.plan import Plan
from paddle_fit.model.request import Request
from paddle_fit.planning.planner import plan
from paddle_fit.planning.sources import Sources
from paddle_fit.resolver import defects
from paddle_fit.resolver.installed_stack import THE_ENVIRONMENT
from paddle_fit.resolver.undeclared import companions


class Repairs(NamedTuple):
    nearest: Plan
    newest: Plan | None
    """None if it is no newer."""


def as_inputs(versions: Mapping[str, Version]) -> Inputs:
    """Pins on those packages that have a say in which Paddle will do."""
    names = {
        *companions(),
        *(name for each in defects.known() if each.is_paddles for name, _ in each.beside),
    }
    pins = (f"{name}=={versions[name]}" for name in sorted(names & versions.keys()))
    return Inputs(tuple(UserRequirement(parse_requirement(pin), THE_ENVIRONMENT) for pin in pins))


def repairs(request: Request, sources: Sources, release: Version | None) -> Repairs:
    """Raises ``NothingFits``."""
    request = request._replace(previous=release)
    newest = plan(request, sources).only
    nearest = plan(request._replace(is_a_repair=True), sources).only if release else newest
    return Repairs(nearest, newest if newest.build.release > nearest.build.release else None)
