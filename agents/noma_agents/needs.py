"""What an agent needs of a task: named conditions on its config."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from noma_envs.clustering.config import ClusteringConfig
from noma_envs.config import TaskConfig
from noma_envs.multicell.config import MultiCellConfig
from noma_envs.objectives.fair import Fairness
from noma_envs.objectives.traffic import Queues
from noma_envs.part import Part


class Need(NamedTuple):
    """A condition on a config. In a list of needs, each may assume that the first one holds.

    Attributes:
        what: The end of the sentence "This agent needs ...".
        holds: Whether a config meets it.
        keywords: Those that decide it, for an error to name.
    """

    what: str
    holds: Callable[[Any], object]
    keywords: tuple[str, ...] = ()

    def fault(self, config: TaskConfig) -> str:
        described = config.describe()
        given = ", ".join(f"{key}={described[key]!r}" for key in self.keywords if described.get(key) not in (None, []))
        return f"{self.what} (this task has {given})" if given else self.what


Needs = tuple[Need, ...]


def keyword_is(what: str, keyword: str, *values: object) -> Need:
    """The need that a keyword has one of these values."""
    return Need(what, lambda config: getattr(config, keyword) in values, (keyword,))


def task_is(what: str, config_class: type[TaskConfig]) -> Need:
    return Need(what, lambda config: isinstance(config, config_class))


def unmet(needs: Iterable[Need], config: TaskConfig) -> list[Need]:
    first, *others = [*needs] or [ANY_TASK]
    return [need for need in others if not need.holds(config)] if first.holds(config) else [first]


def require(agent: str, needs: Iterable[Need], config: TaskConfig, verb: str = "play") -> None:
    if missing := unmet(needs, config):
        raise ValueError(f"{agent} cannot {verb} this task: it needs {' and '.join(n.fault(config) for n in missing)}")


def alike(one: TaskConfig, other: TaskConfig) -> bool:
    """Whether two tasks have the same built-in keywords, so that weights can pass between them."""
    return one.defaults().keys() == other.defaults().keys()


def _changes_the_problem(part: Part) -> bool:
    """A user's part that only adds to the observation does not."""
    own = type(part)
    return part.guarded and not (own.before is Part.before and own.after is Part.after)


ANY_TASK = Need("a task", lambda config: True)
MULTI_CELL = task_is("a multi-cell task", MultiCellConfig)
CLUSTERING = task_is("a clustering task", ClusteringConfig)

# Of any task

NO_OWN_PARTS = Need(
    "a problem that no part of yours changes",
    lambda config: not any(map(_changes_the_problem, config.all_parts)),
    ("parts",),
)
NO_ADDED_ACTIONS = Need("no actions added by parts", lambda config: not config.declared("actions"), ("parts",))
NO_ADDED_OBSERVATIONS = Need(
    "no observations added by your parts",
    lambda config: not any(part.guarded and part.observations(config) for part in config.all_parts),
    ("parts",),
)
HOME_CELLS = Need("users that stay in their cells", lambda config: not config.scenario.associates, ("association",))

# Of a multi-cell task

ONE_SLOT = Need("a reward for each slot, with no queues or throughputs", lambda config: config.ledger is None)
FAIRNESS = Need("throughputs, as on Fair", lambda config: isinstance(config.ledger, Fairness))
QUEUES = Need("queues, as on Traffic", lambda config: isinstance(config.ledger, Queues))
FAIRNESS_OR_QUEUES = Need(
    "throughputs or queues, as on Fair and Traffic", lambda config: isinstance(config.ledger, Fairness | Queues)
)
TWO_PLACES = keyword_is("at most two places on a link", "places", 1, 2)
DOWNLINK = keyword_is("the downlink", "direction", "downlink")
SIC = Need("interference cancellation", lambda config: config.sic or config.places == 1, ("sic",))
SHANNON = keyword_is("Shannon's rates", "rate_model", "shannon")
NO_CAPS = Need(
    "no cap on a link's SINR or power",
    lambda config: config.max_sinr_db is None and config.link_power_w is None,
    ("max_sinr_db", "link_power_w"),
)
NO_LINK_CAP = keyword_is("no cap on a link's power", "link_power_w", None)
NO_PRIORITIES = keyword_is("users that all count the same", "priorities", None)
NO_PENALTY = keyword_is("no penalty for missing a minimum rate", "min_rate_penalty", 0)
SUMMED_RATES = keyword_is("an objective that adds up the rates", "objective", "energy_efficiency", "sum_rate")
PAIR_SPLIT = Need(
    "the split 'paper', 'weighted', 'agent' or a number",
    lambda config: (
        config.places == 1 or config.split in ("paper", "weighted", "agent", None) or type(config.split) is float
    ),
    ("split",),
)
ONE_BUDGET = Need("the same budget in every cell", lambda config: len(set(config.budgets_w)) == 1, ("max_power_w",))

# The links that `noma_envs.phy.pair` describes.
PAIR_LINKS = (MULTI_CELL, TWO_PLACES, DOWNLINK, PAIR_SPLIT)
