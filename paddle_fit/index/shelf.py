"""What the catalogs of one run's targets have in common, so that it is fetched and read once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from paddle_fit.threads import Task

T = TypeVar("T")


class Ranking(Protocol):
    key: str

    def rank(self, tag: str) -> tuple[int, int] | None: ...


class Once:
    """Each call runs once for its key, however many threads ask."""

    def __init__(self) -> None:
        self._tasks: dict[object, Task[Any]] = {}
        self._guard = threading.Lock()

    def __call__(self, key: object, call: Callable[[], T]) -> T:
        with self._guard:
            if key not in self._tasks:
                self._tasks[key] = Task(call)
            task: Task[T] = self._tasks[key]
        return task.result()


class Shelf:
    def __init__(self, tags: Sequence[Ranking]) -> None:
        """``tags`` are the widest of each target."""
        self._tags = {each.key: each for each in tags}
        self.key = " + ".join(sorted(self._tags))
        self.once = Once()
        self._suiting_endings: dict[str, bool] = {}

    def may_suit(self, filename: str) -> bool:
        """Called for every file on a page, of which most are for other systems."""
        if not filename.endswith(".whl"):
            return True
        ending = filename.split("-", 2)[-1]
        suits = self._suiting_endings.get(ending)
        if suits is None:
            tag = ending[:-4].split("-")[-3:]
            suits = len(tag) == 3 and any(e.rank("-".join(tag)) for e in self._tags.values())
            self._suiting_endings[ending] = suits
        return suits
