import base64
import json
import re
import sys
from xml.etree import ElementTree

import polars as pl
import pytest

from tdkit.book import figures
from tdkit.cli import main

NEW_FIGURE = '''"""A <new> figure.

Its caption.
"""
from tdkit.book import Measured, exactly

SOURCE, PLACE = "Nowhere", 0

def draw(sheet):
    [axes] = sheet.panels()
    sheet.curve(axes, "A line", [1, 2], Measured.exact([3, 4]))
    sheet.claim("Two is three.", "Two", 2, exactly(3), note="It is two.")
'''


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_writes_pictures_numbers_and_a_page(tmp_path, capsys):
    assert main(["reproduce", "driving-home", "max-bias", "--quick", "--out", "a/b", "--json"]) == 0
    facts, folder = json.loads(capsys.readouterr().out), tmp_path / "a/b"
    assert [figure["runs"] for figure in facts["figures"]] == [[], [200]]
    assert facts["verdicts"]["unsettled"] > 0
    assert sum(facts["verdicts"].values()) == len(pl.read_csv(folder / "claims.csv")) == 6
    assert len(pl.read_csv(folder / "max-bias.csv").filter(series="Q-learning")) == 300

    page = (tmp_path / facts["page"]).read_text(encoding="utf-8")
    sources = re.findall('src="data:image/png;base64,(.*?)"', page)
    pictures = [(tmp_path / figure["picture"]).read_bytes() for figure in facts["figures"]]
    assert [base64.b64decode(source) for source in sources] == pictures
    assert not re.search('(src|href)="(?!data:|#)', page)
    assert "quick pass" in page


def test_the_seed_decides_the_numbers(tmp_path):
    def numbers(*options):
        assert main(["reproduce", "max-of-means", "--quick", *options]) == 0
        return (tmp_path / "textbook/max-of-means.csv").read_text()

    assert numbers("--threads", "1") == numbers("--threads", "2") != numbers("--seed", "1")


def test_a_figure_is_added_by_adding_a_file(tmp_path, monkeypatch, capsys):
    (tmp_path / "my_own.py").write_text(NEW_FIGURE)
    monkeypatch.setattr(figures, "__path__", [str(tmp_path)])
    try:
        assert main(["reproduce", "all", "--format", "svg"]) == 0
    finally:
        sys.modules.pop(f"{figures.__name__}.my_own", None)
    assert "Does not hold (my-own): Two is three." in capsys.readouterr().out
    assert ElementTree.parse(tmp_path / "textbook/my-own.svg").getroot().tag.endswith("svg")
    page = (tmp_path / "textbook/index.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("A &lt;new&gt; figure", "Its caption.", "It is two."))
    assert "quick pass" not in page


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("clif", "did you mean 'cliff'"),
        ("all nothing", "choose from importance-sampling, driving-home"),
        ("cliff --format gif", "png or svg"),
        ("cliff --out taken", "Could not make the folder"),
        ("cliff --seed -1", "seed must be"),
        ("backups --threads 0", "threads must be"),
    ],
)
def test_bad_input_is_refused_before_any_work(line, message, tmp_path, capsys):
    (tmp_path / "taken").touch()
    assert main(["reproduce", *line.split()]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["taken"]
