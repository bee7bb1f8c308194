"""Print what paddle-fit needs to know of the interpreter that runs this, as JSON."""

import json
import os
import sys
import sysconfig


def glibc():
    # type: () -> object
    try:
        # 2 is CS_GNU_LIBC_VERSION, a name that Python 2.7 does not know.
        name, version = (getattr(os, "confstr")(2) or "").split()  # noqa: B009
        return version if name == "glibc" else None
    except (AttributeError, IndexError, OSError, ValueError):
        return None


def facts():
    # type: () -> dict[str, object]
    paths = sysconfig.get_paths()
    base = getattr(sys, "real_prefix", getattr(sys, "base_prefix", sys.prefix))
    marker = os.path.join(paths["stdlib"], "EXTERNALLY-MANAGED")
    shared = sysconfig.get_config_var("Py_ENABLE_SHARED")
    return {
        "version": "%d.%d.%d" % tuple(sys.version_info[:3]),
        "implementation": getattr(getattr(sys, "implementation", None), "name", "cpython"),
        "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
        "narrow_unicode": sys.maxunicode < 0x10000,
        "platform": sysconfig.get_platform(),
        "bits": 64 if sys.maxsize > 2**32 else 32,
        "glibc": glibc(),
        "macos": __import__("platform").mac_ver() if sys.platform == "darwin" else None,
        "executable": sys.executable,
        "prefix": sys.prefix,
        "paths": paths,
        "sys_path": sys.path[1:],
        "virtual": base != sys.prefix,
        "externally_managed": base == sys.prefix and os.path.isfile(marker),
        "shared_library": (shared and sysconfig.get_config_var("INSTSONAME")) or None,
    }


if __name__ == "__main__":
    sys.stdout.write("\n" + json.dumps(facts()) + "\n")
