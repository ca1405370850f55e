"""No command replaces what it reads, or loses what it has done."""

import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import proclimits
import pytest

import tdkit as td
from tdkit.cli import main
from tdkit.engine.pool import thread_count
from tdkit.files import atomic_writer

TDKIT = [sys.executable, "-m", "tdkit"]
SHOP = """
import pathlib, typing, tdkit as td
PRICE = float(pathlib.Path("price.csv").read_text())
@td.simulator
class Shop(typing.NamedTuple):
    n_actions: int = 2
    def reset(self, rng): return 0
    def step(self, state, action, rng): return 0, PRICE, True
"""
FILES = {
    "m.csv": "state,action,next_state,probability,reward\na,go,b,1,4\nb,go,end,1,1\n",
    "policy.csv": "state,action\na,go\nb,go\nend,go\n",
    "log.csv": "episode,state,reward\n1,a,1\n2,a,3\n",
    "maze.txt": "S..G\n",
    "plan.toml": 'world = [{name = "m.csv"}]\nepisodes = 2\n',
    "price.csv": "3",
    "shop.py": SHOP,
    "beside.py": "",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    Path("soft.csv").symlink_to("m.csv")
    Path("soft.png").symlink_to("maze.txt")
    Path("hard.csv").hardlink_to("m.csv")
    Path("study/finished-runs").mkdir(parents=True)
    Path("study/table.csv").write_text(FILES["m.csv"])
    td.train("cliff", steps=10).save("r.npz")
    td.fit("log.csv").save("fit.npz")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "solve m.csv --out study/../m.csv",
        "solve m.csv --out soft.csv",
        "solve soft.csv --out hard.csv",
        "solve maze.txt --plot soft.png",
        "solve cliff --out a.png --plot a.png",
        "train maze.txt --out maze.txt",
        "train shop.py:Shop --out shop.py",
        "train shop.py:Shop --out beside.py",
        "train shop.py:Shop --out price.csv",
        "evaluate m.csv policy.csv --out policy.csv",
        "evaluate cliff r.npz --out r.npz",
        "predict cliff --policy r.npz --out r.npz",
        "sweep plan.toml --out m.csv",
        "sweep study/table.csv --out study",
        "fit log.csv --update m.csv --out m.csv",
        "fit study --out study/values.parquet",
        "apply fit.npz log.csv --out log.csv",
        "play 2048 --player r.npz --out r.npz",
        "train cliff --steps 1e14 --out /proc/r.npz",
        "train cliff --steps 1e14 --out " + "long" * 100,
        "train cliff --steps 1e14 --out m.csv/r.npz",
    ],
)
def test_a_bad_output_is_refused_and_nothing_changes(line, capsys):
    before = contents()
    assert main(line.split()) == 2
    printed = capsys.readouterr()
    assert (printed.out, len(printed.err.splitlines())) == ("", 1)
    assert any(word in printed.err for word in ("write", "outputs", "does not exist"))
    assert contents() == before


def test_an_earlier_output_is_replaced():
    assert main(["solve", "m.csv", "--out", "policy.csv"]) == 0
    assert "value" in Path("policy.csv").read_text()


def test_a_pipe_is_written_to():
    os.mkfifo("pipe.csv")
    read = []
    reader = threading.Thread(target=lambda: read.append(Path("pipe.csv").read_text()))
    reader.start()
    assert main(["solve", "m.csv", "--out", "pipe.csv"]) == 0
    reader.join()
    assert read[0].startswith("state,action,value\na,go,4.99")
    assert Path("pipe.csv").is_fifo()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
@pytest.mark.parametrize(
    ("line", "finding"),
    [
        *(
            (f"train cliff --steps 99 --out full.{s}", "Policy value")
            for s in ("npz", "csv", "xlsx", "parquet")
        ),
        *((f"solve cliff --plot full.{s}", "Optimal value") for s in ("png", "svg", "pdf", "jpg")),
        *((f"fit log.csv --out full.{s}", "value") for s in ("html", "npz")),
        ("sweep cliff --episodes 2 --out full.tsv", "Measure"),
        ("evaluate cliff optimal --out full.csv", "-13"),
    ],
)
def test_a_full_disk_is_one_error_after_the_findings(line, finding, capsys):
    Path(line.split()[-1]).symlink_to("/dev/full")
    assert main(line.split()) == 2
    printed = capsys.readouterr()
    assert finding in printed.out
    [error] = printed.err.splitlines()
    assert "No space left" in error
    if line.startswith("train"):
        assert td.load(error.split()[-1].rstrip(".")).steps[0] == 99


def test_a_write_that_fails_halfway_leaves_the_old_file():
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    result = td.train("cliff", steps=10, runs=50)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(td.InputError, match="Could not write"):
            result.save("r.npz")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents() == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_termination_saves_the_work_even_if_it_comes_twice(number):
    command = [*TDKIT, "train", "cliff", "--steps", "1e13", "--out", "long.npz"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Training")
            process.send_signal(number)
            process.send_signal(number)
            assert "--resume long.npz" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert td.load("long.npz").steps[0] > 0
    assert not list(Path().glob(".*.part"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_waits_for_a_file_to_be_whole(number):
    def write():
        with atomic_writer("whole") as file:
            signal.raise_signal(number)
            file.write(b"all of it")

    handler = signal.getsignal(number)
    if handler == signal.SIG_IGN:
        pytest.skip("the tests were started with this signal ignored")
    with pytest.raises(KeyboardInterrupt):
        write()
    assert Path("whole").read_bytes() == b"all of it"
    assert signal.getsignal(number) == handler


def test_stopping_a_sweep_does_not_wait_for_a_busy_worker():
    started, released, finished = threading.Event(), threading.Event(), threading.Event()

    def measure(result):
        started.set()
        released.wait(60)
        finished.set()
        return result.steps

    def progress(share):
        if started.is_set():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        td.sweep("cliff", episodes=2, measure=measure, progress=progress)
    assert not finished.is_set()
    released.set()


def test_a_divergence_is_still_drawn(capsys):
    line = "predict random-walk --method td-lambda --alpha 1 --lam 1 --episodes 99 --runs 50"
    assert main([*line.split(), "--plot", "away.png"]) == 2
    assert "diverged" in capsys.readouterr().err
    assert Path("away.png").stat().st_size


def test_a_containers_limits_are_honoured(monkeypatch):
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: 0.5)
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(available=10**8))
    assert thread_count(None) == 1
    with pytest.raises(td.InputError, match=r"0\.1 GB is free"):
        td.train("Taxi-v4", runs=5000, steps=1)
