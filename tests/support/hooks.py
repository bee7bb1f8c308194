"""Changes to paddle-fit's surroundings that several test files make."""

import os
from pathlib import Path


def refuse_writes_in(monkeypatch, folder):
    """Refuse new files there, as an ACL does. Modes would bind neither root nor Windows."""
    os_open = os.open

    def guarded(path, flags, *more, **named):
        if flags & os.O_CREAT and folder in Path(path).absolute().parents:
            raise PermissionError(13, "Access is denied", str(path))
        return os_open(path, flags, *more, **named)

    monkeypatch.setattr(os, "open", guarded)


def skip_the_check(monkeypatch):
    """End each install without running Paddle. No flag does that."""
    monkeypatch.setattr("paddle_fit.commands.install.verify", lambda *_, **__: None)
