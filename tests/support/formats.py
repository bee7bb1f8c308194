"""Stored files as earlier releases wrote them."""


def without_checksum(lock):
    """Return a lock's text without its last line, which has the checksum."""
    *lines, last = lock.splitlines(keepends=True)
    assert last.startswith("#")
    return "".join(lines)
