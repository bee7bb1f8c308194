"""Reading and writing files."""

SENTENCES = {
    "the-text": "The text",
    "unknown-encoding": "{name} is not in UTF-8, UTF-16, UTF-32, GBK or Windows-1252.",
    "unknown-encoding.hint": "Check that it is the right file, and save it as UTF-8.",
    "unreadable": "Cannot read {what} {path}: {fault}.",
    "unreadable.hint": "Check the path.",
    "too-large": "{path} is over {limit:bytes}, the limit for {what}.",
    "too-large.hint": "Check that it is the right file.",
    "newer-format": "{name} is a {kind} of format {found}; this paddle-fit reads up to format {newest}.",
    "newer-format.hint": "Upgrade paddle-fit.",
    "no-key": "it has no {key}",
    "malformed": "{verdict}: {cause}.",
    "unwritable": "Cannot write {path}: {fault}.",
    "unwritable.hint": "Check the free space and the permissions there.",
    "bad-cache-limit": "PADDLE_FIT_CACHE_LIMIT={text!r} is not a size.",
    "bad-cache-limit.hint": "Write it as 20GB.",
}
