"""Secrets in addresses: a run uses their values, and whatever it writes or prints does not.

``${NAME}`` in a user's address is expanded when it is read, and put back on the way out. A token
that was typed into an address goes out as a variable too. A typed password is left out.
Errors are worded wherever they arise, so what is known of secrets is kept for the whole process.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

VARIABLE = r"\$\{([A-Z0-9_]+)\}"
"""As pip reads them."""
_SHORTEST_SECRET = 8
"""A shorter value could be anything elsewhere, so it is replaced only where the user had it."""
_SECRET_NAME = (
    r"(?i)token|secret|passw|credential|signature|apikey|accesskey"
    r"|(?<![a-z])(?:key|sig|auth|pat|pass|jwt)(?![a-z])"
)
_ADDRESS = r"(?:\b\w{1,12}://|url: /)\S+"
"""The second form is how urllib3 reports a path."""
_HOST = r"(?=(?:[\w.-]+(?:\.[A-Za-z]{2,}|:\d+)|[\d.]{7,}|localhost|\[.*?\](?::\d+)?)(?:[/?\s]|$))"
_USERINFO = rf"""(?x) (?<=://) (?<!file://) (?:
    # People paste passwords with / @ or blanks in them. This colon is not that of a port.
    [^/\s:@\[]* : (?!\d+\b|\$\{{\w+\}}/|\s) (?:\S{{0,4096}}?|[^@\n]{{0,256}}) @ {_HOST}
    # The usual form. In ssh://git@host, the user is part of the address.
  | (?!(?<=ssh://)[^/\s:@]*@) [^/\s]{{1,4096}} @
    # A token with a slash in it: what comes first is no host, and what follows the @ is.
  | (?!localhost) [^/\s.@\[$]+ / \S{{0,4096}}? [^/\s] @ {_HOST}
)"""
_ONLY_VARIABLES = rf"(?:[^:]*:{VARIABLE}|{VARIABLE}(?::|:x-oauth-basic)?)@"
_QUERY_VALUE = r"(?<=[?&])([\w.-]+)=([^&#\s'\"]*[^&#\s'\".,;:)])"

_values: dict[str, str] = {}
"""Of each variable that an address has used; empty if it is not set."""
_secrets: dict[str, str] = {}
"""Each value that is hidden wherever it stands, with its ``${NAME}``."""
_as_written: dict[str, str] = {}
"""Text that is replaced only within an address, with what the user wrote for it."""


def split_userinfo(url: str) -> tuple[str, str]:
    """Return the URL without ``user:password@``, and the ``user:password``."""
    found = re.search(_USERINFO, url) if "@" in url else None
    return (url[: found.start()] + url[found.end() :], found[0][:-1]) if found else (url, "")


def _value_of(name: str) -> str:
    return os.getenv(name) or _values.get(name, "")


def _url_quoted(value: str) -> str:
    return quote(value, safe="/:?=&%+@,[]~", errors="replace")


def _looks_random(text: str) -> bool:
    """Whether it looks like a token. A commit's hash does not count: indexes name folders so."""
    changes = r"(?=[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z])"
    runs = re.findall(r"[A-Za-z0-9]{16,}", re.sub(r"\b[0-9a-f]{40}\b", "", text))
    says_so = re.search(r"(?i)^(?:glpat-|gh[pousr]_|github_pat_)|(?:token|secret).*\d", text)
    return bool(says_so) or any(len(re.findall(changes, run)) >= 4 for run in runs)


def _note_value(name: str, value: str, table: dict[str, str]) -> None:
    _values[name] = value
    if len(value) >= _SHORTEST_SECRET and "://" not in value:
        requoted = quote(unquote(value), safe="")  # As requests sends it.
        quoted = (quote(value, safe=""), quote_plus(value), _url_quoted(value), requoted)
        table.update(dict.fromkeys((value, value.lower(), unquote(value), *quoted), f"${{{name}}}"))


def _expanded(word: str) -> str:
    """Expand the variables. In an address they are quoted, so that a blank or # does not end it."""

    def value(found: re.Match[str]) -> str:
        before = word[: found.start()]
        after = word[found.end() :]
        if not (text := _value_of(found[1])) or "://" not in before or "file:" in before:
            return text or found[0]
        is_userinfo = re.search(r"://[^/]*$", before) and re.match(r"[^/]*@", after)
        return quote(text, safe=":%", errors="replace") if is_userinfo else _url_quoted(text)

    return re.sub(VARIABLE, value, word)


def _note_variables(word: str) -> None:
    """Remember how the address was written, up to each part that has a variable."""
    written = re.sub(r"""^(?:--[\w-]+=|-[a-z]|[\w.\[\],-]+@)?["']?(?:\w+\+)?|["']$""", "", word)
    for name in re.findall(VARIABLE, written):
        is_secret = re.search(_SECRET_NAME, name) or _looks_random(_value_of(name))
        _note_value(name, _value_of(name), _secrets if is_secret else _as_written)
    written = _without_typed_passwords(written)
    # A password holds for all that lies in the address's folder.
    folder = re.match(r"\w+://[^/]*@[^/?#]*(?:/[^?#@]*(?=/))?", written)
    parts = re.finditer(rf"{VARIABLE}[^/?#&@]*", written[folder.end() if folder else 0 :])
    start = folder.end() if folder else 0
    for end in (start, *(start + part.end() for part in parts)):
        if address := split_userinfo(_expanded(written[:end]))[0].partition("#")[0]:
            _as_written.update(dict.fromkeys((address, _url_quoted(address)), written[:end]))


def expand_variables(text: str) -> str:
    """Expand ``${NAME}`` in the user's own text. Never pass it a package's or an index's."""

    def expand(found: re.Match[str]) -> str:
        word = _expanded(found[0])
        if "${" in found[0] and re.search(r"(?<!file)://", word):
            _note_variables(found[0])
        return word

    return re.sub(r"\S+", expand, text) if "${" in text else text


def _variable_for(value: str, kind: str, url: str) -> str:
    """Name a variable for a typed token, by its host alone, so that colleagues get the same."""
    host = re.split(r"[:/?#]", url.partition("://")[2])[0]
    name = re.sub(r"\W", "_", f"PADDLE_FIT_{kind}_{host}", flags=re.ASCII).upper()
    while _values.get(name, "") not in ("", value):
        name += "_2"
    return name


def _typed_tokens(url: str) -> Iterator[tuple[str, str]]:
    """Yield each token in the URL, with its kind. A file's random path is no token."""
    address, _, query = url.partition("#")[0].partition("?")
    is_a_file = re.search(r"\.(?:whl|zip|gz|git)\b", address)
    for part in address.split("/")[3:]:
        is_exported = len(part) >= _SHORTEST_SECRET and any(
            value == unquote(part) and re.search(_SECRET_NAME, name)
            for name, value in os.environ.items()
        )
        if is_exported or f"/t/{part}/conda" in address or (not is_a_file and _looks_random(part)):
            yield part, "token"
    for key, value in re.findall(_QUERY_VALUE, f"?{query}"):
        if re.search(_SECRET_NAME, key) or _looks_random(value):
            yield value, key


def note_tokens(url: str) -> None:
    """Remember the tokens in a user's address, so that they are never written or printed."""
    for value, kind in _typed_tokens(_replaced(url, _secrets)):
        if "${" not in unquote(value):
            _note_value(_variable_for(value, kind, url), value, _secrets)


def _replaced(text: str, replacements: Mapping[str, str], ending: str = "") -> str:
    present = sorted((old for old in list(replacements) if old in text), key=len, reverse=True)
    pattern = f"(?:{'|'.join(map(re.escape, present))}){ending}"
    return re.sub(pattern, lambda found: replacements[found[0]], text) if present else text


def _without_typed_passwords(text: str) -> str:
    def kept(found: re.Match[str]) -> str:
        return found[0] if re.fullmatch(_ONLY_VARIABLES, found[0]) else ""

    return re.sub(_USERINFO, kept, text) if "@" in text.partition("://")[2] else text


def _concealed_variables(address: str) -> str:
    # The ending keeps one host's password from another whose name only begins the same.
    return _replaced(_replaced(address, _as_written, ending=r"(?![.:-]*\w)"), _secrets)


def _concealed(address: str) -> str:
    def query(found: re.Match[str]) -> str:
        key, value = found.groups()
        is_secret = "${" not in value and re.search(_SECRET_NAME, key)
        return f"{key}=${{{_variable_for(value, key, address)}}}" if is_secret else found[0]

    return re.sub(_QUERY_VALUE, query, _concealed_variables(address))


def without_credentials(text: str) -> str:
    """Return the text as it may be written or printed."""
    text = _without_typed_passwords(text)
    if "?" in text or _as_written:
        text = re.sub(_ADDRESS, lambda found: _concealed(found[0]), text)
    return _replaced(text, _secrets)


def variables_to_set(text: str) -> list[str]:
    """Return the variables in the text that stand for a typed token, and are not set yet."""
    return [name for name in _values if name in text and _values[name] and not os.getenv(name)]


def stands_for_a_value(name: str) -> bool:
    """Whether ``${name}`` is one of an address's variables, and not text that looks like one."""
    return name in _values


def unset_variables(text: str) -> list[str]:
    """Return the variables that the user wrote in this address, and that have no value."""
    names = re.findall(VARIABLE, unquote(text)) if _values else ()
    return [name for name in dict.fromkeys(names) if _values.get(name) == ""]


def _placeholders() -> dict[str, str]:
    from hashlib import sha256

    digests = {secret: sha256(secret.encode(errors="replace")) for secret in list(_secrets)}
    return {secret: f"secret-{digest.hexdigest()[:20]}" for secret, digest in digests.items()}


def sealed(text: str) -> str:
    """Replace secrets for the cache, with placeholders that only a run which has them can read."""
    return _replaced(text, _placeholders()) if _secrets else text


def is_sealed(text: str) -> bool:
    return "secret-" in text and bool(re.search(r"secret-[0-9a-f]{20}", text))


def unsealed(text: str) -> str:
    if not is_sealed(text):
        return text
    return _replaced(text, {hidden: secret for secret, hidden in _placeholders().items()})
