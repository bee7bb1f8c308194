"""Words that join others."""

SENTENCES = {
    "and": "{others} and {last}",
    "or": "{others} or {last}",
    "none": "none",
}
