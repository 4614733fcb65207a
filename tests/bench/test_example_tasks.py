"""On each example task, a stock learner clearly beats random actions on the task's own board."""

import json

import pytest

from noma_bench.cli import main
from support import ROOT


@pytest.mark.parametrize("task", ["task_surface:Surface-v0", "task_drone:Drone-v0", "task_battery:Battery-v0"])
def test_ppo_beats_uniform(task, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "docs" / "examples")
    monkeypatch.chdir(tmp_path)
    quick = ["slots=25600", "rounds=2", "learning_rate=0.005", "gae_lambda=0.7", "batch_size=320", "epochs=3"]
    main(["train", "ppo", "--task", task, "--out", "run", "--set", *quick])
    main(["evaluate", "run", "--task", task, "--name", "mine", "--save", "results"])
    capsys.readouterr()
    main(["leaderboard", task, "--add", "results", "--against", "uniform", "--json"])
    board = json.loads(capsys.readouterr().out)
    rows = {row["name"]: row for row in (board[0] if isinstance(board, list) else board)["rows"]}
    assert rows["mine"]["difference"]["low"] > 0.05 * rows["uniform"]["reward"] > 0
