"""A named index's user and password, from the variables that uv and Poetry read."""

from __future__ import annotations

import os
import re
from urllib.parse import quote


def with_credentials(url: str, prefix: str, name: str) -> str:
    stem = f"{prefix}_{re.sub('[^A-Z0-9]', '_', name.upper())}"
    user, password = (os.environ.get(f"{stem}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    if not (name and user) or "@" in url:
        return url
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)
