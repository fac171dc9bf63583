"""What a command says and leaves behind when it is redirected, stopped or refused."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import graphirl
from graphirl import io, progress
from graphirl.cli import main
from graphirl.cli._output import staged
from graphirl.errors import FileError


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_progress_shows_only_where_it_is_watched(capsys, monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    assert progress.progress_bar("job", True).disable
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.progress_bar("job", True) as bar:
        assert not bar.disable
    monkeypatch.setenv("TQDM_DISABLE", "1")
    assert progress.progress_bar("job", True).disable


def test_a_failed_write_names_the_users_folder():
    with (
        pytest.raises(FileError, match=r"cannot write out.no.a\.csv"),
        staged(Path("out")) as draft,
    ):
        io.write_table({"a": [1]}, draft / "no" / "a.csv")


def test_a_terminated_command_leaves_nothing(monkeypatch):
    Path("log.csv").write_text("source,target\na,b\n")
    monkeypatch.setattr(io, "read_log", lambda *_, **__: os.kill(os.getpid(), signal.SIGTERM))
    assert main(["fit", "log.csv", "--out", "out"]) == 143
    assert [path.name for path in Path().iterdir()] == ["log.csv"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--holdout 0.2 leaves one side"),
        (["--max-gap", "1"], "raise --max-gap\n"),
        (["--max-speed", "-1"], "--max-speed must be"),
        (["--holdout", "0", "--group-by", "max_gap"], "'max_gap'"),
    ],
)
def test_messages_speak_of_flags(capsys, flags, message):
    Path("gps.txt").write_text("".join(f"1 {10 * k} 8 {50 + k / 1000}\n" for k in range(20)))
    names = ["--names", "trip", "time", "lon", "lat"]
    assert main(["fit", "gps.txt", *names, "--out", "out", *flags]) == 1
    assert message in capsys.readouterr().err


def test_bn_fit_reads_amounts(capsys):
    prices = np.random.default_rng(0).integers(1000, 9000, 80)
    Path("a.csv").write_text("".join(f"{p / 1000:.3f} €;{p % 97}%\n" for p in prices), "utf-8")
    words = ["bn", "fit", "a.csv", "--names", "price", "rate", "--out", "net"]
    assert main(words) == 1
    assert "--decimal" in capsys.readouterr().err
    assert main([*words, "--decimal", "comma"]) == 0
    net = graphirl.load("net")
    assert net.query("price").mean() == pytest.approx(prices.mean(), rel=0.03)
    assert net.query("rate").mean() == pytest.approx((prices % 97).mean() / 100, rel=0.05)
