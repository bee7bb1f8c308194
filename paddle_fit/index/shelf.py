"""What the catalogs of one run's targets have in common, so that it is fetched and read once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from paddle_fit.index.filenames import suiting
from paddle_fit.model.tags import Tags
from paddle_fit.threads import Task

T = TypeVar("T")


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
    def __init__(self, tags: Sequence[Tags]) -> None:
        """``tags`` are the widest of each target."""
        by_key = {each.key: each for each in tags}
        self.keys, self.may_suit = sorted(by_key), suiting(by_key.values())
        self.once = Once()
