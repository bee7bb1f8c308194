"""Reading a lock back."""

SENTENCES = {
    "write-again": "Write it again with `paddle-fit lock --upgrade`.",
    "not-a-lock": "{path} is not a lock: it does not pin {name}.",
    "the-lock": "the lock",
    "lock": "lock",
    "damaged": "{path} is a damaged lock",
    "newer-pylock": "{path} has lock-version {version}.",
    "newer-pylock.hint": "Upgrade paddle-fit.",
}
