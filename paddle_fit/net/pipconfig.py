"""pip's configuration, found and layered as pip's documentation describes."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from paddle_fit.errors import BadInput
from paddle_fit.files import read_text

PYPI = "https://pypi.org/simple"


class PipConfig(NamedTuple):
    index_url: str = PYPI
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    trusted_hosts: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    only_binary: tuple[str, ...] = ()
    no_binary: tuple[str, ...] = ()
    prefer_binary: bool = False
    pre: bool = False
    require_hashes: bool = False
    require_virtualenv: bool = False
    break_system_packages: bool = False
    proxy: str | None = None
    cert: str | None = None
    client_cert: str | None = None
    timeout: float = 15


def config_files(env: Mapping[str, str], prefix: str, windows: bool) -> list[Path]:
    """Global, user, site, then ``PIP_CONFIG_FILE``; later files win."""
    explicit = env.get("PIP_CONFIG_FILE")
    if explicit == os.devnull:
        return []
    home = Path(env.get("USERPROFILE" if windows else "HOME") or os.path.expanduser("~"))
    if windows:
        name = "pip.ini"
        shared = [Path(env.get("PROGRAMDATA", r"C:\ProgramData"), "pip")]
        user = [home / "pip", Path(env.get("APPDATA") or home / "AppData/Roaming", "pip")]
    else:
        name = "pip.conf"
        shared = [Path(d, "pip") for d in (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
        shared.append(Path("/etc"))
        user = [home / ".pip", Path(env.get("XDG_CONFIG_HOME") or home / ".config", "pip")]
    if explicit and os.path.exists(explicit):
        user = []
    files = [folder / name for folder in (*shared, *user, Path(prefix))]
    return [*files, Path(explicit)] if explicit else files


def _file_settings(files: list[Path]) -> dict[str, str]:
    import configparser

    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(os.path.isfile, files):
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_text(path, "pip's configuration"), str(path))
        except configparser.Error as error:
            raise BadInput(
                f"pip's configuration {path} is malformed ({type(error).__name__}).",
                "Run `pip config debug` and correct the file.",
            ) from None
        for section, values in sections.items():
            if parser.has_section(section):
                for key, value in parser.items(section):
                    values[key.replace("_", "-").removeprefix("--")] = value
    return {key: value for values in sections.values() for key, value in values.items() if value}


def read_pip_config(prefix: str | None = None, env: Mapping[str, str] = os.environ) -> PipConfig:
    """The settings that ``pip install`` would use in the environment at ``prefix``."""
    settings = _file_settings(config_files(env, prefix or sys.prefix, os.name == "nt"))
    for key, value in env.items():
        if key.startswith("PIP_") and value:
            settings[key[4:].lower().replace("_", "-")] = value

    def words(key: str) -> tuple[str, ...]:
        return tuple(settings.get(key, "").split())

    def names(key: str) -> tuple[str, ...]:
        return tuple(settings.get(key, "").replace(",", " ").split())

    def switch(key: str) -> bool:
        return settings.get(key, "").lower() in ("1", "true", "yes", "on", "y", "t")

    timeout = settings.get("timeout") or settings.get("default-timeout") or "15"
    if not timeout.replace(".", "", 1).isdecimal() or float(timeout) == 0:
        raise BadInput(f"pip's timeout {timeout!r} is not a number of seconds.", "Correct it.")
    return PipConfig(
        index_url=settings.get("index-url") or settings.get("pypi-url") or PYPI,
        extra_index_urls=words("extra-index-url"),
        find_links=words("find-links"),
        no_index=switch("no-index"),
        trusted_hosts=words("trusted-host"),
        constraints=words("constraint"),
        only_binary=names("only-binary"),
        no_binary=names("no-binary"),
        prefer_binary=switch("prefer-binary"),
        pre=switch("pre"),
        require_hashes=switch("require-hashes"),
        require_virtualenv=switch("require-virtualenv") or switch("require-venv"),
        break_system_packages=switch("break-system-packages"),
        proxy=settings.get("proxy"),
        cert=settings.get("cert"),
        client_cert=settings.get("client-cert"),
        timeout=float(timeout),
    )
