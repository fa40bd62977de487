"""The manual's commands: the tour is run on the phantom, and the rest must at least be accepted."""

import re
import shlex

import pytest
from typer.main import get_command

from ctensemble import cli, library
from ctensemble.execute import check_parameters
from factories import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted(ROOT.glob("papers/*/README.md"))]


def commands(text):
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("ctensemble ")]


def test_the_tour(tmp_path, empty_cache):
    tour = commands((ROOT / "docs/commands.md").read_text(encoding="utf-8").split("## A tour")[1].split("\n## ")[0])
    assert {arguments[0] for arguments in tour} == {"run", "report", "audit", "predict", "compare", "init", "cache"}
    for arguments in tour:
        for report in re.findall(r"Report: (.*)", command(*arguments, cwd=tmp_path)):
            assert "The data is synthetic" in (tmp_path / report).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for name, *arguments in map(cli._paired, commands(text)):
        given = get_command(cli.app).commands[name].make_context(name, arguments).params
        if name == "run" and given["notebook"] in library.notebooks():
            check_parameters(
                library.find_notebook(given["notebook"]), dict(pair.split("=", 1) for pair in given["parameter"] or ())
            )
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
