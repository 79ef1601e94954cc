"""The manual's examples, run as they are written."""

import re
import runpy
import shlex
import shutil
import sys
import webbrowser
from pathlib import Path

import pandas
import pytest
import typer
from page_client import Client
from tiny_backbone import tiny_backbone

from tailwise.api.label import LabelPage
from tailwise.cli.main import build_app, main
from tailwise.encoders import backbones
from tailwise.encoders.pretrained import SMALL
from tailwise.labeling import embeddings
from tailwise.learners import backbone_choice

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(block):
    return [words for line in block.replace("\\\n", "").splitlines() if (words := shlex.split(line, comments=True))]


def label_one_page(page):
    """In place of a person at the labeling page. A digit's file name ends in its class."""
    with page:
        client = Client(page.address)
        client.give(client.screen("label")["tiles"], lambda tile: tile["name"][-5], bulk=True)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a page's blocks in an empty clone, and returns the names that its Python defined."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    backbone = backbones.find_backbone(str(tiny_backbone(tmp_path / "backbone")))
    monkeypatch.setattr(backbones, "find_backbone", lambda name: backbone)
    monkeypatch.setattr(backbone_choice, "LADDER", [(SMALL, 28)])
    monkeypatch.setattr(backbone_choice, "SMALLEST_USUAL", 28)

    monkeypatch.setattr(embeddings, "USUAL_SIZE", 28)
    monkeypatch.setattr(webbrowser, "open", lambda address: None)
    monkeypatch.setattr(LabelPage, "wait", label_one_page)

    def run(words):
        if words[0] == "python":
            monkeypatch.setattr(sys, "argv", words[1:])
            runpy.run_path(words[1])
        elif words[0] == "tailwise" and words[1] != "demo":  # which has its own test
            with pytest.raises(SystemExit) as stopped:
                main(words[1:])
            assert stopped.value.code == 0, words

    def follow(page, first=""):
        names = {}
        for language, block in [("sh", first), *blocks(ROOT / page)]:
            if language == "python":
                exec(block, names)
            for words in commands(block) if language == "sh" else ():
                run(words)
        return names

    return follow


def test_the_readme(follow):
    names = follow("README.md", first="python examples/digit_folders.py")
    assert names["model"].evaluate("test")["balanced_accuracy"] > 0.3
    assert len(pandas.read_csv("next.csv")) == 100


def test_the_workflow_runs_the_readmes_test_command():
    command = re.search(r"^ +run: (.*)", (ROOT / ".github/workflows/tests.yml").read_text(encoding="utf-8"), re.M)[1]
    assert f"\n{command} " in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_practitioners_tutorial(follow):
    names = follow("docs/practitioner.md")
    assert (names["labels"] == [path.stem[-1] for path in sorted(Path("test").glob("*/*"))]).mean() > 0.3
    assert pandas.read_csv("counts.csv").groupby("folder")["share"].sum().tolist() == pytest.approx([1, 1], abs=1e-3)
    assert names["model"].saved.labeled.labels.active.sum() > 40  # the page's labels, and the spreadsheet's


def test_the_researchers_tutorial(follow):
    names = follow("docs/researcher.md")
    assert names["model"].report(json=True)["balanced_accuracy"]["value"] > 0.3
    rows = [line for line in Path("table.tex").read_text(encoding="utf-8").splitlines() if "+la" in line]
    assert len(rows) == 3 and all(float(re.search(r"\d+\.\d", row)[0]) > 40 for row in rows)
    assert list(Path("bench-figures").glob("**/*.png"))


@every_page
def test_commands_have_the_options_that_pages_give_them(page):
    for words in (words for language, block in blocks(page) if language in ("sh", "") for words in commands(block)):
        if words[0] == "python" and words[1].startswith(("benchmarks", "examples")):
            source = (ROOT / words[1]).read_text(encoding="utf-8")
            assert all(f'"{word}"' in source for word in words if word.startswith("--")), words
        elif words[0] == "tailwise":
            command, rest = typer.main.get_command(build_app()), words[1:]
            while hasattr(command, "commands"):
                command = command.commands[rest.pop(0)]
            command.make_context("tailwise", rest)


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor
