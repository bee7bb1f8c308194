"""Where to get what the usual indexes lack: FastDeploy, PaddleX's plug-in, Jetson's Paddle."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from paddle_fit import facts
from paddle_fit.model.message import Message
from paddle_fit.model.target import Group


def where_packages_are(names: Collection[str], group: Group) -> Iterator[Message]:
    for row in facts.load("sources.json")["elsewhere"]:
        if any(re.fullmatch(row["packages"], name) for name in names):
            archs = {gpu.capability.arch for gpu in group.gpus}
            channels = row.get("channels", [])
            suiting = [each for each in channels if archs and archs <= set(each["archs"])]
            places = [
                Message("advice.channel-for", url=each["url"], archs=each["archs"])
                for each in suiting or channels
            ]
            yield Message(f"advice.{row['id']}", places=places)


def where_paddle_is(group: Group) -> Iterator[Message]:
    row = facts.load("sources.json")["jetson"]
    if any(str(gpu.capability) in row["capabilities"] for gpu in group.gpus):
        yield Message("advice.jetson", url=row["url"])
