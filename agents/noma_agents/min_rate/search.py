"""The search for a slot's best plan: many short runs of annealing, of which the best go on."""

import math
from typing import NamedTuple

import numpy as np

from noma_agents.min_rate import draft, moves
from noma_agents.min_rate.draft import Problem, Work
from noma_agents.min_rate.edits import revise
from noma_agents.multicell.agent import IN_WATTS
from noma_envs import checks
from noma_envs.allocation.allocators import searched_watts
from noma_envs.multicell import MultiCellConfig, evaluate_plan
from noma_envs.part import Slot
from noma_envs.phy.mcs import NEPERS_PER_DB

Plans = tuple[np.ndarray, np.ndarray]  # members [B, M, N, U], and watts for each of them or for each link


class Stage(NamedTuple):
    runs: int  # each from one of the last stage's best drafts
    moves: int  # for each place in the network
    hot: float  # the first and last temperatures, as shares of one link's part of the objective
    cold: float
    lenient: float  # see `moves.annealing`
    margin: float  # see `draft.settle`


STAGES = (
    Stage(32, 16, 0.02, 0.02, 0.7, 1e-2),
    Stage(8, 40, 0.05, 0.02, 0.5, 1e-2),
    Stage(4, 40, 0.05, 0.01, 0.0, 1e-2),
    Stage(3, 30, 0.003, 1e-5, 0.0, 1e-3),
)

_FULL_STEPS = 15_000  # for a move at each place. A network that takes more gets fewer runs, in proportion
_LEAST_PLACES = 16  # a smaller network gets as many moves as one with so many places
_ALLOCATOR_EFFORT = 8
_BLOCK_DRAWS = 32  # evenly spread, over which a reward under link adaptation is averaged
_DEAF = 1e-60  # the least gain over the noise, which keeps every division finite


class Drafts:
    """A batch of slots as the kernel takes them.

    Args:
        slot: With `known`, `roster`, `weights` and, under link adaptation, `offsets_db`.
    """

    def __init__(self, config: MultiCellConfig, slot: Slot, by_member: bool) -> None:
        batch, cells, subchannels, users = slot.known.shape
        heard = np.full((batch, subchannels, users + 1, cells), _DEAF)
        heard[:, :, :users] += slot.known.transpose(0, 2, 3, 1).astype(np.float64) / config.noise_w
        weights = slot.weights if len(slot.weights) else np.ones((batch, users), np.float32)
        backoffs = np.ones((batch if config.rate_model == "mcs" else 0, users + 1))
        if len(backoffs):
            backoffs[:, :users] = np.exp(slot.offsets_db * NEPERS_PER_DB)
        self.problem = Problem(
            heard, weights, backoffs, slot.roster.copy(), config.budgets_w, config.rules, by_member, config.coverage,
            config.typical_w,
        )  # fmt: skip
        self.work = Work.sized(cells, subchannels, config.places, users)
        self.copies = np.empty((2, subchannels, draft.FIELDS, cells, config.places))

    @staticmethod
    def steps(config: MultiCellConfig) -> int:
        """Roughly, of the kernel's innermost loops for one edit."""
        return 5 * config.cells * config.places * (config.cells + config.subchannels)

    def silent(self) -> np.ndarray:
        """`[B, N, field, M, U]`: drafts that deal each cell's users to its places in turn, and send nothing."""
        roster, (subchannels, _, _, places) = self.problem.roster, self.copies.shape[1:]
        seated = (roster >= 0).sum(axis=2)[..., None, None]
        seats = np.arange(subchannels * places).reshape(subchannels, places) % seated.clip(1)
        members = np.take_along_axis(roster[:, :, None], seats, axis=3)
        drafts = np.zeros((len(roster), *self.copies.shape[1:]))
        drafts[:, :, draft.USER] = np.where(np.arange(places) < seated, members, self.nobody).swapaxes(1, 2)
        return drafts

    def revise(self, drafts: np.ndarray, edits: np.ndarray, margin: float) -> list[float]:
        """Improve `drafts` in place, and return their rewards."""
        return [revise(self.problem, b, edits, margin, one, self.copies, self.work) for b, one in enumerate(drafts)]

    def plans(self, drafts: np.ndarray) -> Plans:
        """The members and their watts, each `[B, M, N, U]`."""
        members, watts = (drafts[:, :, field].swapaxes(1, 2) for field in (draft.USER, draft.WATTS))
        members = np.where(members < self.nobody, members, -1)
        return members.astype(np.int64, order="C"), watts.astype(np.float32, order="C")

    @property
    def nobody(self) -> int:
        return self.problem.weights.shape[1]


def sets_members_watts(config: MultiCellConfig) -> bool:
    """Whether an action can give each member's watts. Otherwise the task's rule splits each link's."""
    controls = config.replace(**IN_WATTS).controls
    return bool(controls.by_member or controls.splits or config.places == 1)


class Search:
    """Local optima differ mostly in who shares a subchannel with whom, and are far apart, so many starts beat one long
    run. The default allocator then refines the finalists' watts.

    Args:
        effort: Multiplies the number of runs.
    """

    def __init__(self, config: MultiCellConfig, effort: int = 1, seed: int = 0) -> None:
        self.config, self.by_member = config, sets_members_watts(config)
        rng, links = np.random.default_rng(seed), config.cells * config.subchannels
        places = max(links * config.places, _LEAST_PLACES)
        share = checks.integer("effort", effort, 1) * min(1.0, _FULL_STEPS / (places * Drafts.steps(config)))
        self.runs: list[list[np.ndarray]] = []
        for stage in STAGES:
            temperatures = np.geomspace(stage.hot, stage.cold, stage.moves * places) / links
            count = math.ceil(stage.runs * share)
            self.runs.append([moves.annealing(config, rng, temperatures, stage.lenient) for _ in range(count)])
        self.runs[0] = [np.concatenate([moves.opening(config, rng), run]) for run in self.runs[0]]

    def __call__(self, slot: Slot) -> list[Plans]:
        """The finalists, with each member's watts, both as found and as refined."""
        slots, everyone = Drafts(self.config, slot, self.by_member), np.arange(slot.batch)
        field = slots.silent()[None]
        for stage, runs in zip(STAGES, self.runs, strict=True):
            field = field[np.arange(len(runs)) % len(field)]
            rewards = [slots.revise(drafts, run, stage.margin) for drafts, run in zip(field, runs, strict=True)]
            field = field[np.argsort(np.negative(rewards), axis=0, kind="stable"), everyone]
        plans = []
        for members, watts in map(slots.plans, field):
            refined = searched_watts(self.config, slot, members, effort=_ALLOCATOR_EFFORT, start_w=watts)
            plans += [(members, watts), (members, refined)]
        return plans


def best_of(config: MultiCellConfig, slot: Slot, plans: list[Plans], by_member: bool) -> Plans:
    """Each slot's best, by the environment's own evaluation. Unless `by_member`, the watts leave as each link's."""
    plans = [(members, watts if by_member else watts.sum(axis=3)) for members, watts in plans]
    chances: list[dict[str, np.ndarray]] = [{}]
    if config.rate_model == "mcs":
        shape = slot.known.shape[2:]
        draws = np.random.default_rng(0).random((_BLOCK_DRAWS, 1, *shape)).argsort(axis=0).repeat(slot.batch, axis=1)
        chances = [{"offsets_db": slot.offsets_db, "draws": (one + 0.5) / _BLOCK_DRAWS} for one in draws]
    rewards = [sum(evaluate_plan(slot.known, *plan, config, **one).reward for one in chances) for plan in plans]
    members, power_w = (np.stack(each)[np.argmax(rewards, axis=0), np.arange(slot.batch)] for each in zip(*plans))
    return members, power_w
