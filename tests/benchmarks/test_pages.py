"""The benchmarks' page, its plots and the README's results say what the result files say."""

import copy
import json
import re
import subprocess
import sys

import pytest
from PIL import Image

from benchmarks.pages import ROOT, filters, read_results
from benchmarks.pages import __main__ as command
from benchmarks.pages.pictures import SOURCES, draw, is_current, plots
from benchmarks.pages.text import page, with_headlines
from benchmarks.plots import panels
from whatwhere.errors import WhatwhereError

RECORDED = read_results()
PAGE, README = (ROOT / "docs/benchmarks.md").read_text(), (ROOT / "README.md").read_text()
DOCS = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
FIGURES = ROOT / "docs/figures"
MISSED = {"figure": 0.1091, "target": ">= 0.333333", "met": False}


@pytest.fixture
def results():
    return copy.deepcopy(RECORDED)


def links(path):
    """Each local link's file and anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", path.read_text())
    return [((path.parent / name).resolve() if name else path.resolve(), anchor) for name, anchor in found]


def ious(results):
    figure, (axes,) = panels(height=1)
    axes.axis("off")
    axes.plot([results["rooms"]["iou"], results["dim-rooms"]["iou"]])
    return figure


def test_the_page_and_the_readme_are_what_the_results_give():
    assert page(RECORDED) == PAGE, "Run `make pages`."
    assert with_headlines(README, RECORDED) == README, "Run `make pages`."


def test_a_changed_figure_changes_the_page_and_only_its_row_of_the_readme(results):
    results["kitchen"]["abs_rel"] = 0.4321
    results["kitchen"]["targets"]["abs_rel"] = {"figure": 0.4321, "target": "<= 0.17", "met": False}
    assert "| **0.432, a miss** | <= 0.17 |" in page(results)
    pairs = zip(README.splitlines(), with_headlines(README, results).splitlines(), strict=True)
    (changed,) = [new for old, new in pairs if old != new]
    assert "Depth error 43 %" in changed


@pytest.mark.parametrize(("threads", "random_f1", "cores"), [(1, 1.0, "one core,"), (2, 0.0, "two cores,")])
def test_prose_follows_the_results(results, threads, random_f1, cores):
    results["workspace"]["hardware"]["threads"] = threads
    results["workspace"]["inventory"]["random"]["f1"] = random_f1
    text = page(results, only="workspace")
    assert f"minutes on {cores}" in text
    assert ("are enough for this table" in text) == (random_f1 == 1)


def test_a_missing_figure_is_an_error_that_names_its_template(results):
    del results["pets"]["idf1"]
    with pytest.raises(WhatwhereError, match=r"real-and-still\.md\.jinja, line \d+: .*idf1"):
        page(results)


def test_a_readme_without_the_comments_is_refused():
    with pytest.raises(WhatwhereError, match="two lines"):
        with_headlines("# A title\n", RECORDED)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("fixed", (1234.56, 1, "ms"), "1,234.6 ms"),
        ("fixed", (-0.0003, 2), "0.00"),
        ("fixed", (None, 2), "undefined"),
        ("percent", (0.9937, 1), "99.4 %"),
        ("percent", (1.0, 1), "100 %"),
        ("span", ([15.7, 12.6, 14], 0, "s"), "13 to 16 s"),
        ("span", ([0.71, 0.69], 1), "0.7"),
        ("scored", (MISSED, 0, "%"), "**11 %, a miss** | >= 33.3 %"),
        ("scored", ({"figure": 119.8, "target": "<= 1500", "met": True}, 0, "ms"), "120 ms | <= 1,500 ms"),
        ("scored", ({"figure": None, "target": None, "met": False},), "**undefined, a miss** | undefined"),
        ("spelled", (7,), "seven"),
        ("spelled", (1200,), "1,200"),
        ("listed", ("abc",), "a, b and c"),
        ("listed", ("a",), "a"),
        ("cores", ({"hardware": {"threads": 2}}, {"hardware": {"threads": 1}}), "one or two cores"),
    ],
)
def test_filters(name, arguments, expected):
    assert filters.FILTERS[name](*arguments) == expected


def test_every_linked_file_exists_and_every_picture_is_linked():
    assert [path for path, _ in links(ROOT / "docs/benchmarks.md") if not path.exists()] == []
    linked = {path for doc in DOCS for path, _ in links(doc)}
    assert [path.name for path in FIGURES.glob("*") if path.resolve() not in linked] == []


def test_links_into_the_page_reach_a_heading():
    headings = re.findall(r"^#+ (.*)", PAGE, re.MULTILINE)
    anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
    wanted = {anchor for doc in DOCS for path, anchor in links(doc) if path.name == "benchmarks.md" and anchor}
    assert wanted
    assert wanted <= anchors


def test_the_committed_plots_show_the_committed_results():
    drawn = [path for stem in plots() if (path := FIGURES / f"{stem}.png").exists()]
    assert [path.name for path in drawn if not is_current(path, RECORDED)] == [], "Run `make pages`."


def test_a_plot_goes_stale_with_the_results_that_it_read_and_no_others(results, tmp_path):
    draw(ious, results, path := tmp_path / "ious.png")
    with Image.open(path) as image:
        assert list(json.loads(image.info[SOURCES])) == ["dim-rooms", "rooms"]
    results["pets"]["f1"] += 0.01
    assert is_current(path, results)
    results["dim-rooms"]["iou"] += 0.01
    assert not is_current(path, results)


def test_the_command_writes_the_page_and_the_plots_that_have_results(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(command, "plots", lambda only: {"ious": ious, "later": lambda results: results["unrun"]})
    command.main(out=tmp_path)
    assert (tmp_path / "docs/benchmarks.md").read_text() == page(RECORDED)
    assert (tmp_path / "README.md").read_text() == with_headlines(README, RECORDED)
    assert [path.name for path in (tmp_path / "docs/figures").iterdir()] == ["ious.png"]
    assert "'unrun' has no result file" in capsys.readouterr().err


def test_the_command_refuses_to_leave_a_partial_page(tmp_path):
    with pytest.raises(WhatwhereError, match="--out"):
        command.main(only="rooms")
    with pytest.raises(WhatwhereError, match="no result files"):
        command.main(results=tmp_path, out=tmp_path)


def test_making_the_page_needs_no_torch():
    script = "import sys, benchmarks.pages.__main__ as pages; pages.plots(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=False).returncode == 0
