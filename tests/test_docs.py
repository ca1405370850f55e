"""Every example in the manual runs as written, and every link leads somewhere."""

import inspect
import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pytest
import typer

import tdkit as td
from tdkit.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(python|sh|toml)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(module))
        elif language == "toml" and (name := re.match(r"# (\S+\.toml)", code)):
            Path(name[1]).write_text(code)
        elif language == "sh":
            for line in re.findall(r"^tdkit (.*)", code.replace("\\\n", " "), re.M):
                assert main(shlex.split(line, comments=True)) == 0, line


@every_page
def test_links(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_reference_is_complete():
    rows = (ROOT / "docs" / "reference.md").read_text("utf-8").splitlines()

    def words(start):
        return {word for row in rows if start in row for word in re.findall(r"[\w-]+", row)}

    for name in td.__all__:
        thing = getattr(td, name)
        parameters = inspect.signature(thing).parameters if inspect.isfunction(thing) else ()
        assert {name, *parameters} <= words(f"`{name}"), name
    shared = words("| All ") | words("| Learning ") | words("| World ")
    for name, command in typer.main.get_command(app).commands.items():
        options = {option.opts[0] for option in command.params if option.opts[0][0] == "-"}
        assert options <= words(f"| `{name}") | shared, name
