"""The schedulers, and the boards of Fair and Traffic, which have no computable optimum."""

from noma_agents import needs
from noma_agents.listed import Anchors, Listed
from noma_agents.needs import FAIRNESS, MULTI_CELL, NO_OWN_PARTS, QUEUES, Needs

NEEDS: Needs = (*needs.PAIR_LINKS, needs.FAIRNESS_OR_QUEUES)
QUEUE_NEEDS = (*(need for need in NEEDS if need is not needs.FAIRNESS_OR_QUEUES), QUEUES)

AGENTS = [
    Listed("max-rate", "scheduling.classical:MaxRate", "The one-slot sum-rate solver", NEEDS),
    Listed("round-robin", "scheduling.classical:RoundRobin", "Users in turn, with power control", NEEDS),
    Listed("proportional-fair", "scheduling.classical:ProportionalFair", "Rates weighted by inverse throughput", NEEDS),
    Listed(
        "max-weight", "scheduling.classical:MaxWeight", "Rates weighted by, and capped at, the backlog", QUEUE_NEEDS
    ),
    Listed(
        "delay-aware", "scheduling.classical:DelayAware", "Max-weight with head-of-line age and mean gain", QUEUE_NEEDS
    ),
    Listed("graph", "scheduling.graph:Graph", "Learned weights for the per-slot solver", NEEDS),
]

BOARDS = [
    Anchors((MULTI_CELL, FAIRNESS, NO_OWN_PARTS), "proportional-fair", "random"),
    Anchors((MULTI_CELL, QUEUES, NO_OWN_PARTS), "delay-aware", "random"),
]

_PLANNERS = ("random", "max-rate", "round-robin", "proportional-fair", "ippo", "graph")
LINEUPS = {"NOMA-MultiCellFair-v0": _PLANNERS, "NOMA-MultiCellTraffic-v0": (*_PLANNERS, "max-weight", "delay-aware")}
