"""`tdkit fit` and `tdkit apply`, with the reference values of four public logs."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from pytest import approx

import tdkit as td
from tdkit.cli import main

DATA = Path(__file__).parents[3] / "shared" / "data"
public = pytest.mark.skipif(not DATA.is_dir(), reason="the public logs are absent")

BASEBALL = (
    "baseball2016.csv.gz --episode game_id,inning,bat_home --reward runs --drop-unfinished "
    "--where 'state != next_state OR runs > 0'"
)
REFERENCE = {  # by mc, mc-every and td
    "helpdesk.csv": {
        "1": (8.797864, 8.734145, 8.817534),
        "8": (6.203451, 5.880419, 6.193422),
        "9": (10.871874, 10.734746, 12.815440),
    },
    BASEBALL: {"000 0": (0.496252, 0.498168, 0.496252), "111 0": (2.121212, 2.106105, 2.246377)},
    "pathdata.csv": {
        "alpha": (0.222346, 0.218876, 0.221766),
        "beta": (0.235263, 0.238261, 0.224905),
    },
    "tictactoe.csv.gz": {"." * 9: (0.054490,) * 3, "......X.B": (0.097274, 0.097274, 0.110661)},
}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        assert main(shlex.split(line)) == code
        printed = capsys.readouterr()
        return printed.err if code else json.loads(printed.out) if "--json" in line else printed.out

    return run


@public
@pytest.mark.parametrize("log", REFERENCE, ids=lambda log: log.split(".")[0])
def test_reference_values(run, monkeypatch, log):
    monkeypatch.chdir(DATA)
    for place, estimator in enumerate(["mc", "mc-every", "td"]):
        table = run(f"fit {log} --estimator {estimator} --json")["table"]
        found = {row["state"]: row["value"] for row in table if row["state"] in REFERENCE[log]}
        assert found == approx({s: v[place] for s, v in REFERENCE[log].items()}, abs=1e-6)


@public
def test_the_best_openings_at_tic_tac_toe(run, monkeypatch):
    monkeypatch.chdir(DATA)
    q = run("fit tictactoe.csv.gz --estimator td --min-support 1 --json")["q"]
    best = {row["action"]: row["best_value"] for row in q if row["state"] == "." * 9}
    assert [best[cell] for cell in ("c9", "c1", "c5")] == approx(
        [0.973392, 0.973068, 0.926693], abs=1e-6
    )


@public
def test_helpdesk_forecasts_of_later_cases(run, monkeypatch):
    monkeypatch.chdir(DATA)
    scores = {row["estimator"]: row for row in run("fit helpdesk.csv --json")["held_out"]}
    errors = [scores[name]["mae"] for name in ("constant", "td", "mc")]
    errors += [scores[name]["median_mae"] for name in ("constant", "mc-every")]
    assert errors == approx([6.68, 5.52, 5.49, 4.82, 4.45], abs=0.005)

    # The default, choosing its estimator without sight of the later cases.
    rows, when = pl.read_csv("helpdesk.csv", try_parse_dates=True), pl.col("CompleteTimestamp")
    rows = rows.with_columns(
        start=when.min().over("CaseID"),
        days=(when.max().over("CaseID") - when).dt.total_seconds() / 86400,
    )
    last_start = rows.unique("CaseID")["start"].sort()[2535]
    later = rows.filter(pl.col("start") > last_start)
    forecasts = td.fit(rows.filter(pl.col("start") <= last_start)).predict(
        later.select("ActivityID")
    )
    assert (forecasts["median"] - later["days"]).abs().mean() <= 4.6


def test_typed_episodes_from_a_file(run):
    Path("episodes.txt").write_text("A,0,B,1\nA,2\nB,0,A,2\nB,0,A,0,B,1\nC\n")
    lines = [line.split() for line in run("fit episodes.txt --estimator td").splitlines()]
    assert ["A", "1.66667", "4"] in [line[:3] for line in lines]
    assert ["C", "unknown", "0", "unknown", "unknown"] in lines


def test_fit_save_apply_and_update(run):
    text = run("fit commute --out values.parquet --out commute.npz")
    assert "episode = trip, state = place, time = when" in text
    assert "constant" in text
    table = td.fit("commute").table
    assert pl.read_parquet("values.parquet").equals(table)
    Path("open.csv").write_text(
        "trip,place,when\n901,office,2026-01-05 18:00\n901,jam,2026-01-05 18:09\n"
    )
    assert "1 open" in run("apply commute.npz open.csv --out forecasts.csv")
    [case] = run("apply commute.npz open.csv --json")["cases"]
    assert case["median"] == table.filter(state="jam")["median"].item()
    assert pl.read_csv("forecasts.csv")["value"].item() == case["value"]
    facts = run("fit commute.npz --update open.csv --out commute.npz --json")
    assert (facts["episodes"], facts["unfinished"], len(td.load("commute.npz").log)) == (
        601,
        1,
        601,
    )


def test_names_stay_text_in_every_output(run):
    names = ["<script>x</script>", "=1+1", r"$\bad$", "[red]a", "\x1b[2Jb"]
    rows = {"episode": [n // 5 for n in range(200)], "state": names * 40, "reward": range(200)}
    pl.DataFrame(rows).write_csv("log.csv")
    text = run("fit log.csv --out values.csv --out report.html --plot plot.svg")
    assert "[red]a" in text
    assert "\x1b" not in text
    assert "'=1+1" in pl.read_csv("values.csv")["state"]
    page = Path("report.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "<script" not in page
    assert page.count('src="data:image/png') == page.count("src=") == 3


def test_a_report_of_a_log_that_tells_nothing(run):
    Path("log.txt").write_text("A,1,B\n")
    run("fit log.txt --out report.html --plot plot.png")
    assert "Every value is unknown" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv", "Could not open absent.csv"),
        ("fit log.csv --out log.csv", "is the file being read"),
        ("fit log.csv --out values.docx", "names no known format"),
        ("fit log.csv --quantiles half", "A quantile must be"),
        ("fit log.csv --where 'reward >'", "write an SQL condition"),
        ("apply log.csv log.csv", "not an .npz file"),
    ],
)
def test_bad_input_exits_with_one_sentence(run, line, message):
    Path("log.csv").write_text(original := "episode,state,reward\n1,a,1\n")
    [sentence] = run(line, code=2).splitlines()
    assert message in sentence
    assert Path("log.csv").read_text() == original


def test_the_library_starts_without_the_heavy_imports():
    heavy = "{'polars', 'scipy.sparse', 'matplotlib', 'jinja2'}"
    code = f"import sys, tdkit.api, tdkit.cli; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
