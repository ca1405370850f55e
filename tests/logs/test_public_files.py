"""Public logs of each kind, read through the command as they are."""

import json
import shlex
from dataclasses import replace

import pytest
from logs.test_command import DATA, public
from pytest import approx

import tdkit as td
from tdkit.cli import main

pytestmark = public


@pytest.fixture
def fit(capsys, monkeypatch):
    monkeypatch.chdir(DATA)

    def fit(line):
        assert main(["fit", *shlex.split(line), "--estimator", "mc", "--json"]) == 0
        found = json.loads(capsys.readouterr().out)
        return found | {"values": {row["state"]: row["value"] for row in found["table"]}}

    return fit


def test_loans(fit, tmp_path):
    found = fit(
        "bpic2012.xes.gz --state concept:name,lifecycle:transition --attributes AMOUNT_REQ "
        f"--terminal A_DECLINED,A_CANCELLED,A_ACTIVATED --out {tmp_path}/fit.npz"
    )
    assert [found[n] for n in ("episodes", "unfinished", "rows_after_ending")] == [
        13087,
        399,
        11748,
    ]
    log = td.load(tmp_path / "fit.npz").log
    assert (log.last_time - log.first_time)[~log.unfinished].mean() == approx(8.295, abs=5e-4)
    assert log.attributes.row(0) == (20000,)
    plain = td.fit(replace(log, attributes=None, reading=replace(log.reading, attributes={})))
    for date, constant in ("2011-12-15", 12.23), ("2012-01-15", 11.0), ("2012-02-01", 9.23):
        assert plain.backtest(date).rmse < constant


def test_orders(fit):
    assert fit("orders.csv.gz")["values"]["confirm payment"] == approx(0.064, abs=5e-4)


def test_patients(fit):
    found = fit("cav.csv --episode PTNUM --time years --unit years --terminal 4")
    assert (found["episodes"], found["unfinished"], found["unit"]) == (622, 371, "years")


@pytest.mark.parametrize(("policy", "clicks"), [("bts", 0.0069), ("random", 0.0046)])
def test_shop(fit, policy, clicks):
    line = f"obd_{policy}_men.csv.gz --action item_id --reward click --propensity propensity_score"
    assert fit(line)["values"] == approx({"all": clicks})


@pytest.mark.parametrize(("years", "died"), [(5, 0.201), (10, 0.482)])
def test_the_patients_chances_are_kaplan_and_meiers(fit, years, died):
    found = fit(f"cav.csv --episode PTNUM --time years --terminal 4 --within {years}")
    [well] = [row for row in found["table"] if row["state"] == "1"]
    assert well["chance_within"] == approx(died, abs=5e-4)
    assert well["chance_low"] < died < well["chance_high"]
