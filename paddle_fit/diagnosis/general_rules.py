"""Rules that speak of a failure's structure, and so hold for packages that nobody has listed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from paddle_fit._util import facts
from paddle_fit.diagnosis.log_facts import LogFacts
from paddle_fit.diagnosis.log_failure import LoggedError, Phase
from paddle_fit.environment.libraries import suppliable, supplier_of
from paddle_fit.machine.accelerators import accelerators
from paddle_fit.messages import Message
from paddle_fit.messages.sentences import SENTENCES
from paddle_fit.model.build import PROJECTS
from paddle_fit.model.findings import Finding, Fix, Reinstall, Remedy
from paddle_fit.model.inputs import canonical, parse_requirement
from paddle_fit.program.names import bound_that_keeps, providers_of, pythons_with

SYSTEMS = ("linux", "windows", "macos")
_DEPENDENCY = "python-dependency"
_OF_PADDLE = r"_Z\w{0,6}\d(paddle|pir|phi|common|egr|cinn)\d"
_BUILT_ON_PADDLE = r"paddle.+|pp\w+|fastdeploy|ultra_infer"
_LEFT_OUT_OF_A_BUNDLE = (
    r"does not exist|dependenc|metadata|distribution was not found|get source code|can't get source"
    r"|sequence item 0: expected str|DLL load failed|No such file|not of a valid|JIT|jit"
)
_NO_NETWORK = (
    r"(?i)getaddrinfo|name resolution|service not known|connection ?(error|refused|reset|aborted)"
    r"|timed? ?out|max retries|ssl|proxy|unreachable|http ?error|Errno 1100"
    r"|download\w* .{0,200}fail|fail\w* .{0,20}download|went wrong while download"
    r"|hosting platform|end of data|truncated"
)
_OF_AN_ACCELERATOR = (
    r"(?i)\bacl|custom[-_ ]?(device|runtime|place)|hip ?error|miopen|xpu|cnnl|cnrt|\bE[A-Z\d]\d{4}:"
    r"|not compiled with|device must be|not (been )?registered|CPU (only )?version|CPU/GPU version"
    r"|No module named .(tbe|te|hccl)\b"
)
_MODEL_FILE = r"\.(pdmodel|pdiparams|pdparams|json|yml)\b|__model__|[/\\](model|params)\b"
_CANNOT_WRITE = r"\[(Errno (13|20|28|30)|WinError 5)\]"
_TOOLS = {
    "swig": "swig",
    "cmake": "(?i)cmake (must be|not found)|No module named .cmake|'cmake'",
    "Rust": "(?i)rust compiler|cargo",
    "Cython": "No module named .Cython",
}


def fix_for(id: str, seen: LogFacts, **fields: object) -> Message:
    """Return what holds everywhere, and then the parts that are declared for this machine."""
    ids = [f"{id}.fix", *(f"{id}.fix-on-{trait}" for trait in seen.traits)]
    parts = [Message(part, **fields) for part in ids if part in SENTENCES]
    if not seen.platform and any(f"{id}.fix-on-{system}" in SENTENCES for system in SYSTEMS):
        parts.append(Message("fix.send-the-system"))
    return Message("word.lines", each=parts)


def finding_of(cause: str, id: str, seen: LogFacts, line: str, **fields: object) -> Finding:
    """Return the finding whose sentence is ``log.ID``, and whose fix is ``log.ID.fix``."""
    return Finding(
        cause, Message(f"log.{id}", **fields), fix_for(f"log.{id}", seen, **fields), line
    )


def _project_of(module: str) -> str:
    return next(iter(providers_of(module)), canonical(module.partition(".")[0]))


def failed_build(seen: LogFacts) -> Iterator[Finding]:
    wanted = seen.failure.wanted
    if not wanted or wanted.name in (*PROJECTS, "paddle") or wanted.name.startswith("nvidia-"):
        return
    name = wanted.name or Message("log.a-package")
    if meant := facts.load("constraints.json")["misnomers"].get(name):
        fields = {"name": name, "project": meant["project"]}
        yield finding_of("source-build", "misnomer", seen, wanted.line, **fields)
    elif wanted.phase is Phase.BUILD:
        tools = [tool for tool, sign in _TOOLS.items() if re.search(sign, seen.failure.text)]
        fields = {"name": name, "tools": [Message("log.a-compiler"), *tools]}
        yield finding_of("source-build", "unbuildable", seen, wanted.line, **fields)
    elif seen.failure.is_about_paddle or wanted.version:
        yield finding_of("no-matching-wheel", "unlisted", seen, wanted.line, name=name)


def hidden_package(error: LoggedError, seen: LogFacts) -> Iterator[Finding]:
    name = re.split(r"[/\\]", error.own_file)[-1].removesuffix(".py")
    is_known = name.startswith("paddle") or providers_of(name) or pythons_with(name) is not None
    if name and (is_known or "circular import" in error.text):
        yield finding_of(
            "not-installed", "own-file", seen, error.line, name=name, file=error.own_file
        )


def frozen_app(error: LoggedError, seen: LogFacts) -> Iterator[Finding]:
    is_its_own = supplier_of(error.library)["id"] in ("paddle", "package")
    is_incomplete = error.module or re.search(_LEFT_OUT_OF_A_BUNDLE, error.text)
    lacks_a_part = is_its_own if error.library else is_incomplete or error.phase is Phase.IMPORT
    if (freezer := seen.failure.freezer) and lacks_a_part:
        packages = re.findall(r"\bpaddle(?:ocr|x|nlp|speech|clas|hub)\b", seen.failure.text)
        lacking = [*error.packages[:1], error.module.partition(".")[0]]
        names = dict.fromkeys(["paddle", *packages, *filter(providers_of, lacking)])
        flag = (
            "--collect-all {0}"
            if freezer == "PyInstaller"
            else "--include-package={0} --include-package-data={0}"
        )
        flags = [flag.format(name) for name in names]
        yield finding_of("frozen-app", freezer.lower(), seen, error.line, flags=flags)


def other_accelerator(error: LoggedError, seen: LogFacts) -> Iterator[Finding]:
    is_its_library = supplier_of(error.library)["id"] == seen.accelerator
    is_its_error = re.search(_OF_AN_ACCELERATOR, error.text) and "memory" not in error.text.lower()
    if seen.accelerator in accelerators() and (is_its_library or is_its_error):
        yield accelerator_finding(seen, error.line)


def accelerator_finding(seen: LogFacts, line: str) -> Finding:
    row = accelerators()[seen.accelerator]
    fields = {key: row[key] for key in ("name", "stack", "tool", "package", "device")}
    finding = finding_of("other-accelerator", "accelerator", seen, line, **fields)
    where = Message(f"log.where-{seen.accelerator}")
    parts = [where] if where.id in SENTENCES else []
    return finding._replace(fix=Message("word.lines", each=[finding.fix, *parts]))


def model_trouble(error: LoggedError, seen: LogFacts) -> Iterator[Finding]:
    text = seen.failure.text
    is_a_model = "Cannot open file" in error.text or re.search(_MODEL_FILE, error.file)
    is_unreadable = re.search(
        r"\(NotFound\)|parse an empty input|'utf-8' codec can't decode", error.text
    )
    paths = error.file if is_a_model else " ".join(re.findall(r"[A-Z]:[/\\]\S+", text))
    may_be_windows = seen.platform in (None, "windows")
    cannot_open = is_a_model or (is_unreadable and error.phase is Phase.LOAD)
    if may_be_windows and cannot_open and not paths.isascii():
        yield finding_of("non-ascii-path", "non-ascii-path", seen, error.line)
    is_of_models = error.phase is Phase.LOAD or re.search(
        r"bcebos\.com|huggingface\.co|modelscope", text
    )
    is_pips = seen.wanted or re.search(r"pip\._vendor|Downloading \S+\.whl", text)
    if is_of_models and re.search(_NO_NETWORK, f"{error.kind} {error.text}") and not is_pips:
        yield finding_of("model-download", "model-download", seen, error.line)
    is_of_home = re.search(r"\.paddle|\.cache", error.text) or error.phase is Phase.IMPORT
    if re.search(_CANNOT_WRITE, error.text) and is_of_home and seen.failure.is_about_paddle:
        yield finding_of("model-download", "unwritable-home", seen, error.line)


def missing_library(error: LoggedError, seen: LogFacts) -> Iterator[Finding]:
    library = error.library
    if not library and "DLL load failed" in error.text and not error.symbol:
        # Windows does not say which library. What the extension links to is the likeliest.
        named = re.search(r"importing (?:libpaddle|core_(?:no)?avx)", error.text)
        package = "paddle" if named else error.package
        library = facts.load("libraries.json")["extensions_link"].get(package)
        if not library or supplier_of(library)["id"] == "visual-c":
            name = _project_of(package) if package else Message("log.a-package")
            yield finding_of("system-library", "unloadable", seen, error.line, name=name)
        else:
            yield finding_of("cuda-library-missing", "links-cuda", seen, error.line, name=package)
    elif library and (error.package or seen.failure.is_about_paddle or "./" not in error.text):
        row = supplier_of(library)
        apt = suppliable().get(library, {}).get("apt") or Message(
            "log.its-package", library=library
        )
        finding = finding_of(
            row["cause"], f"from-{row['id']}", seen, error.line, library=library, apt=apt
        )
        yield with_remedy(finding, row)


def with_remedy(finding: Finding, row: Mapping[str, Any]) -> Finding:
    """Use the row's remedy, which becomes a command for the machine, if the row has one."""
    fix: Fix = Remedy(row["remedy"]) if "remedy" in row else finding.fix
    if "paddle" in row:
        fix = Reinstall(tuple(filter(None, [row.get("beside")])), row["paddle"])
    return finding._replace(fix=fix)


def missing_symbol(error: LoggedError, seen: LogFacts) -> Iterator[Finding]:
    package = error.package
    if not error.symbol or error.symbol == "_dl_sym":
        return
    is_of_paddle = re.match(_OF_PADDLE, error.symbol) or re.fullmatch(_BUILT_ON_PADDLE, package)
    name = _project_of(package) if package else Message("log.a-package")
    if package != "paddle" and is_of_paddle:
        bounds = [
            Message(
                "log.known-bound", name=name, version=rule["from"], requirement=rule["requires"]
            )
            for rule in facts.load("constraints.json")["package_requires"]
            if rule["package"] == name and rule["requires"].startswith("paddlepaddle>")
        ]
        yield finding_of(_DEPENDENCY, "other-abi", seen, error.line, name=name, bounds=bounds[:1])
    else:
        is_named = re.fullmatch(r"\w+", error.symbol, re.ASCII)  # Windows does not name it.
        fields = {"name": name, "symbol": error.symbol if is_named else Message("log.a-function")}
        yield finding_of("system-library", "undefined-symbol", seen, error.line, **fields)


def _known_cure(error: LoggedError) -> str | None:
    """Return the requirement that has the missing name, or that the raiser is known to need."""
    if kept := bound_that_keeps(error.name):
        return "".join(kept)
    owner = _project_of(error.name)
    rules = facts.load("constraints.json")["package_requires"]
    for needed in (parse_requirement(rule["requires"]) for rule in rules):
        if needed.name == owner and str(needed.specifier).startswith("<") and owner != "numpy":
            return str(needed)
    return None


def missing_name(error: LoggedError, seen: LogFacts) -> Iterator[Finding]:
    name = error.name
    top = name.partition(".")[0]
    if top in ("", "paddle") or (top == "paddleocr" and name != top):
        return  # The lists of their names tell more.
    if not (error.package or seen.failure.is_about_paddle or bound_that_keeps(name)):
        return
    user = _project_of(error.package) if error.package else Message("run.the-program")
    fields = {"name": name, "user": user, "project": _project_of(name)}
    cure = _known_cure(error) or ""
    is_known = providers_of(name) or re.search(r"-packages[/\\]", error.text)
    if re.fullmatch(r"_(lzma|bz2|ssl|ctypes|sqlite3|tkinter)", name):
        yield finding_of("system-library", "incomplete-python", seen, error.line, **fields)
    elif cure.startswith("python<") or (pythons_with(top) and name == top and not cure):
        pythons = cure.removeprefix("python") or pythons_with(top)
        yield finding_of(_DEPENDENCY, "other-python", seen, error.line, pythons=pythons, **fields)
    elif cure and (name != top or bound_that_keeps(name)):
        message = Message("log.removed-name", requirement=cure, **fields)
        yield Finding(_DEPENDENCY, message, Reinstall((cure,)), error.line)
    elif name == top and is_known:
        cause = "not-installed" if top.startswith("paddle") and not error.package else _DEPENDENCY
        yield Finding(
            cause, Message("log.absent", **fields), Reinstall((_project_of(name),)), error.line
        )
    elif error.module and error.package == top:
        yield finding_of(_DEPENDENCY, "damaged", seen, error.line, **fields)
    elif error.package or (is_known and error.phase is Phase.IMPORT):
        id = "unknown-module" if name == top else "other-times"
        yield finding_of(_DEPENDENCY, id, seen, error.line, **fields)


def failed_import(error: LoggedError, seen: LogFacts) -> Iterator[Finding]:
    """Blame the environment for whatever a package raises while it is imported."""
    if error.package and error.phase is Phase.IMPORT:
        names = [_project_of(package) for package in error.packages if package]
        is_too_old = re.search(r"not subscriptable|operand type\(s\) for \|", error.text)
        id = "newer-python" if is_too_old or error.kind == "SyntaxError" else "fails-at-import"
        yield finding_of(_DEPENDENCY, id, seen, error.line, name=names[0], user=names[-1])


OF_THE_SITUATION = (frozen_app, hidden_package, other_accelerator, model_trouble)
"""These outrank a known error line, whose usual fix would not help here."""
OF_WHAT_IS_MISSING = (missing_library, missing_symbol, missing_name)
