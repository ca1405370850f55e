import json
from pathlib import Path

import polars as pl
import pytest

import tdkit as td
from tdkit.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, *more, code=0):
        assert main(["sweep", *line.split(), *more]) == code
        text, errors = capsys.readouterr()
        return errors if code else json.loads(text) if "--json" in line else text

    return run


def test_options_mean_what_they_do_in_python(run):
    found = run(
        "cliff windy --method sarsa,q-learning --alpha linspace(0.1,0.3,2) --alpha 0.5 "
        "--epsilon [0.1] --gamma 0.9,1 --initial -1 --episodes 5 --runs 4 --seed 3 "
        "--measure final-return --time-limit 500 --json"
    )
    worlds = [td.make(name, time_limit=500) for name in ("cliff", "windy")]
    grid = {"alpha": [0.1, 0.3, 0.5], "epsilon": 0.1, "gamma": [0.9, 1], "initial": -1}
    options = {"episodes": 5, "runs": 4, "seed": 3, "measure": "final-return"}
    study = td.sweep(worlds, [td.Sarsa, td.QLearning], **grid, **options)
    for name in "table", "best", "comparisons":
        assert found[name] == getattr(study, name).to_dicts()


def test_schedules_are_settings_too(run):
    run("cliff --alpha 0.5 --episodes 5 --out t.csv", "--epsilon", "0.1, Decay(1, 0, steps=9)")
    assert pl.read_csv("t.csv")["epsilon"].to_list() == ["0.1", "1 to 0 over 9 steps"]


def test_a_toml_file_with_options_on_top(run):
    Path("study.toml").write_text(
        'world = ["random-walk", {name = "random-walk", states = 7}]\n'
        'method = ["td0", {name = "n-step-td", n = [2, 4], alpha = 0.3}]\n'
        "alpha = [0.1, 0.2]\nsteps = 100\nruns = 5\n"
    )
    found = run("study.toml --runs 3 --episodes 2 --json")
    rows = [(row["method"], row["alpha"], row["n"], row["runs"]) for row in found["table"]]
    own = [("n-step-td", 0.3, n, 3) for n in (2, 4)]
    assert rows == [("td0", 0.1, None, 3), ("td0", 0.2, None, 3), *own] * 2
    assert found["budgets"]["random-walk states=7"] == {"episodes": 2}


def test_the_table_for_people_and_the_folder(run):
    line = "cliff --method sarsa,q-learning --alpha 0.1,0.5 --epsilon 0.1 --episodes 20 --out a"
    text = run(f"{line} --plot a/figure.png")
    assert all(part in text for part in ("300 runs in", "fresh seeds", "edge of the grid"))
    assert {"report.html", "table.csv", "figure.png"} <= {f.name for f in Path("a").iterdir()}
    assert "300 reused" in run(line)


@pytest.mark.parametrize(
    ("line", "toml", "message"),
    [
        ("cliff --alpha 0.1,fast", "", "alpha must be"),
        ("cliff --alpha linspace(0,1)", "", "how many"),
        ("cliff --lam 0.5", "", "has a setting 'lam'"),
        ("cliff --set runs=0", "", "runs must be"),
        ("cliff --plot a.txt", "", "no picture format"),
        ("cliff --out a --plot a/a.txt", "", "no picture format"),
        ("missing.toml", "", "Could not open"),
        ("s.toml", "world = ", "not valid TOML"),
        ("s.toml", "alpha = 0.1", "names no world"),
        ("s.toml", 'world = "cliff"\nepisode = 5', "did you mean 'episodes'"),
        ("s.toml", 'world = "cliff"\nmethod = [{alpha = 1}]', "as a name"),
    ],
)
def test_bad_input_gets_one_sentence(run, line, toml, message):
    Path("s.toml").write_text(toml)
    errors = run(line, code=2)
    assert message in errors
    assert errors.count("\n") == 1
