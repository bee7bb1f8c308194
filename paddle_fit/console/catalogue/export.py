"""``export``."""

SENTENCES = {
    "unknown-format": "--format takes {known:or}.",
    "unknown-format.hint": "For example: paddle-fit export --format uv",
    "cannot-merge": "The answer cannot be merged into {file} as it is laid out, and nothing was written.",
    "cannot-merge.hint": "Write [project], [tool.uv] and [tool.poetry] as ordinary tables, not inline or with dotted keys, and try again.",
    "flow-style": "{file} lists dependencies in brackets, so lines cannot be added to them.",
    "flow-style.hint": "Put each on a line of its own, after a hyphen.",
    "foreign-file": "{path} was not written by paddle-fit, and would be replaced.",
    "foreign-file.hint": "Move it, or rename that target.",
    "no-overrides": "{tool} cannot install this answer: it overrules what some package requires of {names:and}.",
    "strict-or-uv": "uv can: --format uv. Or, where the cause is a raised pin on NVIDIA's libraries, try --strict-pins.",
    "use-the-locks": "`paddle-fit lock` and `paddle-fit install` need no other tool.",
    "override-by-extra": "uv cannot install this answer: it overrules a requirement on {name} in different ways for {names:and}, and uv's overrides cannot depend on an extra.",
    "dynamic-extras": "The targets {names:and} each need an extra, and this project's extras are dynamic.",
    "run": "`{command}`",
    "run-on": "on {names:and}: `{command}`",
    "link": "{step}, once for each new environment or Paddle. A later sync leaves its work alone.",
    "write-it": "--write saves this as {paths:and}.",
    "wrote": "Wrote {path}.",
    "unchanged": "{path} is up to date.",
}
