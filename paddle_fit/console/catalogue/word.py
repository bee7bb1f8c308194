"""Words that join others."""

SENTENCES = {
    "and": "{others} and {last}",
    "or": "{others} or {last}",
    "sentence": "{clause}.",
    "sentences": "{each:spaced}",
    "lines": "{each:lines}",
    "span": "{first} to {last}",
    "qualified": "{name} ({qualifier})",
    "none": "none",
    "unknown": "unknown",
    "indented": "  {line}",
    "clauses": "{each:clauses}",
    "commas": "{each:commas}",
    "archs": "{archs:archs}",
}
