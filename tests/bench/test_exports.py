"""Boards as other tools and as figures show them."""

import dataclasses
import json
from itertools import islice

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from noma_bench import exports, plots
from noma_bench.board import Board, leaderboard
from noma_bench.cli import main
from noma_bench.commands import output
from support import FAIR, MULTI, TRAFFIC

ENTRIES = ("graph", "ippo")


@pytest.fixture(scope="module")
def boards():
    return [leaderboard(MULTI), leaderboard(FAIR)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    scores, data = (tmp_path_factory.mktemp("exports") / "file.json" for _ in range(2))
    line = ["leaderboard", MULTI, FAIR, "--rliable", str(scores), "--marl-eval", str(data), "--agents", *ENTRIES]
    assert main(line) == 0
    return json.loads(scores.read_text()), json.loads(data.read_text())


def test_exported_scores_are_the_boards(boards, files):
    assert files[0]["tasks"] == [MULTI, FAIR] and tuple(files[0]["scores"]) == ENTRIES
    for name, matrix in files[0]["scores"].items():
        np.testing.assert_allclose(100 * np.mean(matrix, axis=0), [board.row(name).score.value for board in boards])
    assert "greedy" not in exports.rliable_scores([boards[0], Board(boards[1].row("graph").results)])


def test_exported_curves_hold_the_last_validation(boards, files):
    result, run = boards[0].row("graph").results[1], files[1]["noma-envs"][MULTI]["graph"]["run_1"]
    *steps, final = run.values()
    assert final["reward"] == result.episodes["reward"]
    for step in steps:
        assert (
            step["reward"] == [reward for slots, reward in result.training["curve"] if slots <= step["step_count"]][-1:]
        )


def test_marl_eval_gets_no_unequal_seeds(boards):
    board = Board(boards[0].row("graph").results + boards[0].row("ippo").results[:2])
    with pytest.raises(ValueError, match="ippo has 2"):
        exports.marl_eval_data([board])


def test_rliable_reads_the_scores(boards, files):
    library, metrics = pytest.importorskip("rliable.library"), pytest.importorskip("rliable.metrics")
    scores = {name: np.array(matrix) for name, matrix in files[0]["scores"].items()}
    means, intervals = library.get_interval_estimates(scores, lambda one: metrics.aggregate_mean(one)[None], reps=50)
    wanted = np.mean([board.row("ippo").score.value for board in boards]) / 100
    assert means["ippo"][0] == pytest.approx(wanted) and intervals["ippo"][0, 0] < wanted < intervals["ippo"][1, 0]


def test_marl_eval_reads_the_data(boards, files):
    tools = pytest.importorskip("marl_eval.utils.data_processing_utils")
    checker = pytest.importorskip("marl_eval.utils.diagnose_data_errors").DiagnoseData(files[1])
    assert all(checker.check_data()["noma-envs"].values())
    final, curves = tools.create_matrices_for_rliable(tools.data_process_pipeline(files[1], []), "noma-envs", [])
    wanted = np.array([board.row("graph").rewards.mean(axis=1) for board in boards]).T
    np.testing.assert_allclose(final["mean_reward"]["graph"], wanted)
    assert curves["mean_reward"]["graph"].shape == (*wanted.shape, 101)


def test_learning_curves_are_in_slots_even_if_seeds_validated_at_other_times(boards, tmp_path, monkeypatch):
    drawn, curves = [], ([(0, 0), (100, 1), (300, 3)], [(0, 0), (200, 4), (300, 6), (400, 8)])
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    seeds = zip(boards[0].row("graph").results, curves)
    board = Board([dataclasses.replace(one, training=one.training | {"curve": curve}) for one, curve in seeds])
    plots.learning_curves(board, tmp_path / "plot")
    assert drawn[0].axes[0].lines[0].get_xydata().tolist() == [[0, 0], [100, 1.5], [200, 3], [300, 4.5]]


def test_lines_differ_without_their_colours():
    assert len({(style["marker"], style["linestyle"]) for style in islice(plots.styles(), 40)}) == 40


@pytest.mark.parametrize("against", [None, "random"])
@pytest.mark.parametrize("task", [MULTI, FAIR, TRAFFIC])
def test_the_latex_table_fits_between_margins_of_an_inch(task, against):
    table, font = output.for_a_page(leaderboard(task), against), FontProperties(family="cmr10", size=10)
    columns = [[heading, *(cells[heading] for _, cells in table.rows)] for heading in table.columns]
    points = [max(text_to_path.get_text_width_height_descent(cell, font, False)[0] for cell in one) for one in columns]
    assert sum(points) + 12 * len(points) < 6.5 * 72  # LaTeX pads each column by 12 points
