"""The code and the catalogue must name the same sentences, with the same fields."""

import ast
import re
from pathlib import Path
from string import Formatter

import paddle_fit
from paddle_fit import messages
from paddle_fit.cli import COMMANDS
from paddle_fit.messages.sentences import SENTENCES
from tests.support.shipped import shipped
from tools.measure_compatibility import COMPANIONS

PACKAGE = Path(paddle_fit.__file__).parent
CODE = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "sentences"]
NODES = [node for path in CODE for node in ast.walk(ast.parse(path.read_bytes()))]


def fields_of(id):
    return {(name, spec) for _, name, spec, _ in Formatter().parse(SENTENCES.get(id, "")) if name}


def ids_in_data():
    constraints = shipped("constraints.json")
    yield from (f"caveat.{each['id']}" for each in constraints["caveats"])
    for section in ("paddle_requires", "package_requires"):
        yield from (f"undeclared.{each['why']}" for each in constraints[section])
    yield from (f"advice.{each['id']}" for each in shipped("sources.json")["elsewhere"])
    for signature in shipped("logs.toml")["signature"]:
        yield f"log.{signature['id']}"
        if not {"remedy", "paddle"} & signature.keys():
            yield f"log.{signature['id']}.fix"
    yield from (f"defect.{each['id']}" for each in shipped("defects.json")["defects"])
    # A measured defect may turn up in any stage that a CPU has.
    on_the_cpu = ("scalars", "training", "inference", "onednn")
    yield from (f"check.{kind}" for kind in (*on_the_cpu, "half", "nccl"))
    yield from (f"check.run-{name}" for name in constraints["companions"])
    yield from (f"defect.in-{each}" for each in (*on_the_cpu, "module", *COMPANIONS))
    for command in COMMANDS:
        yield from (f"help.{name}" for name in (command.words[0], "-".join(command.words)))
        yield from (f"help.--{flag}" for flag in command.flags)
    yield from (
        f"word.{level}" for level in ("inferred", "reported", "declared", "measured", "no-evidence")
    )
    yield from ("help.paddle-fit", "help.--version")


def test_every_message_has_a_sentence_and_gives_its_fields():
    calls = [n for n in NODES if isinstance(n, ast.Call) and ast.unparse(n.func) == "Message"]
    assert len(calls) > 400
    for call in (call for call in calls if isinstance(call.args[0], ast.Constant)):
        id, given = call.args[0].value, {keyword.arg for keyword in call.keywords}
        assert id in SENTENCES
        needed = {name.partition(".")[0] for name, _ in fields_of(id) | fields_of(f"{id}.hint")}
        assert needed == given or None in given, id
    assert set(ids_in_data()) <= SENTENCES.keys()


def test_no_sentence_is_left_unused_and_every_format_exists():
    used = {node.value for node in NODES if isinstance(node, ast.Constant)} | set(ids_in_data())
    # The rules for logs name a sentence by its last part, and its fixes follow from that.
    used |= {f"log.{name}" for name in used if isinstance(name, str)}
    used |= {f"log.from-{row['id']}" for row in shipped("libraries.json")["suppliers"]}
    used |= {f"log.where-{name}" for name in shipped("accelerators.json")["accelerators"]}
    used |= {"log.pyinstaller", "log.nuitka"}
    stems = {id: re.sub(r"\.hint$|(?<=^log)(\..+)\.fix(-on-.+)?$", r"\1", id) for id in SENTENCES}
    assert [id for id, stem in stems.items() if not {id, stem} & used] == []
    assert {spec for id in SENTENCES for _, spec in fields_of(id)} <= {"", *messages._FORMATS}
