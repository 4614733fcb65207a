import json

import pytest
from PIL import Image

from noma_bench.cli import main
from noma_bench.experiments import EXPERIMENTS
from noma_bench.lineup import ENTRIES
from support import FAIR, FLAT, MULTI, ROOT


@pytest.fixture
def noma(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "docs" / "examples")

    def run(line, code=0):
        assert main(line.split()) == code
        captured = capsys.readouterr()
        return captured.err if code else captured.out

    return run


def test_list(noma):
    assert "s-lstm-uc" in noma("list") and "sic_residual" in noma(f"list {MULTI}") and "512" in noma("list mdrl-ul")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("evaluate gredy", "Did you mean 'greedy'"),
        ("evaluate greedy --env subchanels=2", "Did you mean 'subchannels'"),
        ("evaluate greedy --env subchannels", "KEY=VALUE"),
        ("evaluate ./nowhere", "does not exist"),
        ("evaluate nothing:here", "cannot import"),
        ("evaluate mdrl-ul --env cells=2", "cells=3, not 2"),
        ("train greedy", "does not train"),
        ("train mdrl-ul --set slots=-1", "slots must be at least 1"),
        ("train mdrl-ul --device nonsense", "cannot use the device"),
        ("render --out picture.svg", "picture type"),
    ],
)
def test_mistakes_get_one_line(noma, tmp_path, line, cause):
    errors = noma(line, 1).strip().splitlines()
    assert cause in errors[-1] and "Traceback" not in "".join(errors) and not list(tmp_path.iterdir())


def test_an_own_learner_trains_scores_and_joins_the_leaderboard(noma):
    noma("train own_learner:Reinforce --set slots=6400 rounds=2 --out run")
    assert "--kind own_learner:Reinforce" in noma("evaluate run", 1)
    report = json.loads(noma("evaluate run --kind own_learner:Reinforce --name mine --save results --json"))
    assert next(row for row in report["rows"] if row["name"] == "mine")["score"] > 75
    assert (
        "less greedy" in (board := noma("leaderboard --add results --against greedy --out export")) and "mine" in board
    )


def test_a_sweep_retrains_at_each_size(noma, tmp_path):
    table = noma(
        "sweep greedy drla own_learner:Reinforce --over subchannels=1,2 --env episode_length=3"
        " --set slots=256 rounds=1 --seeds 2 --episodes 3 --workers 1"
    )
    assert table.count("drla") == 2 and len(list(tmp_path.glob("out/sweep/jobs/*.safetensors"))) == 8
    assert Image.open(tmp_path / "out/sweep/sweep.png").width > 500


def test_render(noma):
    noma("render mdrl-ul --out a.png"), noma(f"render duc --task {FLAT} --out b.gif --slots 3")
    assert Image.open("a.png").size == (960, 480) and Image.open("b.gif").n_frames == 3


def test_speed_reports_every_task(noma):
    assert noma("speed --seconds 0.001").count("vector of 1024") == 7
    assert noma(f"speed agents --task {FAIR}").count("\n") > len(ENTRIES[FAIR])


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_quick_reproductions_write_what_the_docs_hold(noma, tmp_path, experiment):
    noma(f"reproduce {experiment} --quick --workers 1 --out here")
    published = {path.name for path in (ROOT / "docs" / "results" / experiment).iterdir()}
    assert published and published <= {path.name for path in (tmp_path / "here").iterdir()}
