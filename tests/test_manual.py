"""The manual against the program. tests/real/test_real_guides.py runs the transcripts."""

import re
import shlex
from pathlib import Path

import pytest

from tools.transcripts import PAGES, ROOT, blocks_of, files_of, steps_of, variables_of

EVERY_PAGE = sorted({*PAGES, *ROOT.glob("docs/*.md")})
IN_ENGLISH = [path for path in PAGES if not path.name.endswith(".zh-CN.md")]


def text_of(path):
    return path.read_text(encoding="utf-8")


def each_of(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def steps_in(page):
    return [step for block in blocks_of(page, "console") for step in steps_of(block)]


def commands_in(page):
    lines = "".join(blocks_of(page, "sh", "yaml", "dockerfile")).splitlines()
    lines += [step.command for step in steps_in(page)]
    return [line.partition(" #")[0].strip() for line in lines]


@each_of(EVERY_PAGE)
def test_every_command_is_understood(fit, path):
    for line in commands_in(text_of(path)):
        for words in re.findall(r"(?<![\w/.-])paddle-fit ([^&|]+)", line):
            assert fit("", *shlex.split(words), "--help").status == 0, line


@each_of(IN_ENGLISH)
def test_the_chinese_page_does_the_same(path):
    def gist(page):
        statuses = [step.status for step in steps_in(page)]
        return commands_in(page), statuses, files_of(page), variables_of(page)

    assert steps_in(text_of(path))
    assert gist(text_of(path)) == gist(text_of(path.with_suffix(".zh-CN.md")))


@each_of(EVERY_PAGE)
def test_every_link_leads_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(path)):
        titles = re.findall(r"^#+ (.*)", text_of(path.parent / file if file else path), re.M)
        anchors = {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles}
        assert anchor in {"", *anchors}, Path(file, anchor)


@each_of(EVERY_PAGE)
def test_no_recorded_command_broke_down(path):
    for step in steps_in(text_of(path)):
        assert step.status in (0, 1) or "_PROXY=" in step.command, step
