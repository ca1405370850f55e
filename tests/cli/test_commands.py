import json
import signal
import subprocess
import sys

import polars as pl
import pytest
from pytest import approx

import tdkit as td
from tdkit.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        assert main([*line.split(), *more]) == 0
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in line else text

    return run


def test_train_with_no_options(run):
    facts = run("train Taxi-v4 --json")
    assert facts["policy_value"] == approx(6.327464)
    assert facts["optimal_value"] == approx(6.327464)
    assert facts["return_within_limit"] == approx(7.93)
    assert (facts["gamma"], facts["live"]) == (0.99, False)


def test_options_mean_what_they_do_in_python(run):
    run(
        "train FrozenLake-v1 --with is_slippery=false --method expected-sarsa --alpha 0.5 "
        "--set target=greedy --gamma 0.9 --initial 1 --steps 1e3 --runs 3 --seed 4 --out a.npz",
        *("--epsilon", "Decay(1, 0.1, steps=500)"),
    )
    method = td.ExpectedSarsa(alpha=0.5, epsilon=td.Decay(1, 0.1, steps=500), target="greedy")
    world = td.make("FrozenLake-v1", is_slippery=False)
    expected = td.train(world, method, 0.9, initial=1, steps=1500, runs=3, seed=4)
    run("train --resume a.npz --steps 500 --out a.npz")
    assert (td.load("a.npz").q == expected.q).all()
    worth = run("evaluate FrozenLake-v1 a.npz --with is_slippery=false --run 2 --json")
    assert worth["start_value"] == approx(expected.report.policy_values[2])


def test_grids_are_shown_as_arrows(run):
    for command in "train", "solve":
        assert run(f"{command} cliff").splitlines()[-2:] == [
            " →  →  →  →  →  →  →  →  →  →  →  ↓",
            "S↑  H  H  H  H  H  H  H  H  H  H  G",
        ]


def test_a_live_world_says_so(run):
    text = run("train Blackjack-v1 --episodes 200")
    assert "because it has no transition table" in text
    assert "95% interval" in text
    low, high = run("evaluate Blackjack-v1 random --episodes 2000 --json")["interval"]
    assert low < -0.39 < high


def test_infinite_values_are_null_in_json(run):
    facts = run("train cliff --steps 10 --json")
    assert facts["policy_value"] is None
    assert "never ends" in facts["notes"][1]


def test_solve_and_evaluate(run):
    best = run("solve FrozenLake-v1 --gamma 1 --horizon 100 --out best.csv --json")
    assert best["start_value"] == approx(0.744190, abs=1e-6)
    assert pl.read_csv("best.csv").shape == (1600, 3)
    assert "-50.8" in run("evaluate cliff optimal --epsilon 0.1 --out v.parquet")
    assert pl.read_parquet("v.parquet")["value"][36] == approx(-50.80, abs=0.005)


@pytest.mark.parametrize(
    "line",
    [
        "train cliff --episodes 2000 --runs 3",
        "train max-bias --steps 9",
        "solve windy",
        "solve Taxi-v4",
    ],
)
def test_plots(run, tmp_path, line):
    run(f"{line} --plot picture.png")
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


def test_list(run):
    names = run("list --json")
    assert {"cliff", "Taxi-v4"} <= names["worlds"].keys()
    assert "double-q-learning" in names["methods"]
    assert "noisy-grid" in run("list --out names.csv")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train", "Name a world"),
        ("train Taxi-v3", "Taxi-v4"),
        ("train cliff --alpha 2", "alpha"),
        ("train cliff --alpha fast", "alpha"),
        ("train cliff --alpha Decay(1)", "Decay(1, 0.1"),
        ("train cliff --gamma nan", "gamma"),
        ("train cliff --episodes many", "whole number"),
        ("train cliff --method sarza", "sarsa"),
        ("train cliff --set lam=1", "no setting"),
        ("train cliff --with king", "KEY=VALUE"),
        ("train cliff --speed 9", "--speed"),
        ("train cliff --out nowhere/a.npz", "does not exist"),
        ("train cliff --plot a.txt", ".png"),
        ("train --resume a.npz", "No such file"),
        ("train --resume a.npz --alpha 1", "--alpha"),
        ("solve Blackjack-v1", "no exact model"),
        ("solve cliff --method magic", "magic"),
        ("evaluate cliff missing.npz", "missing.npz"),
        ("trian", "trian"),
    ],
)
def test_bad_input_gets_one_line(line, message, capsys):
    assert main(line.split()) == 2
    out, error = capsys.readouterr()
    assert not out
    assert message in error
    assert error.count("\n") == 1


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tdkit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "scipy", "polars", "matplotlib"}


def test_ctrl_c_saves_the_work_without_replacing_a_file(tmp_path):
    (tmp_path / "long.npz").write_text("precious")
    command = [
        sys.executable,
        "-m",
        "tdkit",
        "train",
        "cliff",
        "--steps",
        "1e13",
        "--out",
        "long.npz",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Training")
            process.send_signal(signal.SIGINT)
            assert "--resume long-2.npz" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert (tmp_path / "long.npz").read_text() == "precious"
    assert td.load(tmp_path / "long-2.npz").steps[0] > 0


def test_predict(run):
    facts = run(
        "predict driving-home --method monte-carlo --alpha 1 --initial [30,35,15,10,3] "
        "--episodes 1 --td-errors 1 --plot p.svg --json"
    )
    assert [step["change"] for step in facts["td_errors"]] == [13, 3, 8, 3, 0]
    assert (facts["v"], facts["rms_error"]) == ([43, 38, 23, 13, 3], 0)
    run("predict cliff --policy random --method td-lambda --lam 0.5 --steps 1000 --out a.npz")
    assert "RMS error" in run("predict --resume a.npz --steps 1000 --out v.csv")
    expected = td.predict("cliff", td.TDLambda(lam=0.5), policy="random", steps=2000)
    assert pl.read_csv("v.csv")["value"].to_list() == expected.v[0].tolist()


@pytest.mark.parametrize("world", ["cliff", "Taxi-v4", "max-bias"])
def test_an_exported_policy_can_be_evaluated(run, world, capsys):
    best = run(f"solve {world} --out best.csv --json")["start_value"]
    pl.read_csv("best.csv").reverse().write_csv("best.csv", separator=";")
    assert run(f"evaluate {world} best.csv --json")["start_value"] == approx(best)
    assert main(["evaluate", "windy", "best.csv"]) == 2
    assert "best.csv" in capsys.readouterr().err


def test_a_saved_fit_is_a_world(run):
    fit = td.fit(td.read_log(["A,0,B,1", "A,2"]), "td")
    fit.save("fit.npz")
    assert run("solve fit.npz --json")["v"][0] == td.solve(fit).v[0] == approx(1.5)
