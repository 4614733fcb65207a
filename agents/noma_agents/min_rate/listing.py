"""The agents for any one-slot multi-cell problem, and the boards of the tasks with a minimum rate."""

from noma_agents import needs
from noma_agents.listed import Anchors, Listed
from noma_agents.needs import Need

SOLVER_NEEDS = (needs.MULTI_CELL, needs.ONE_SLOT)
RULE_NEEDS = (
    *SOLVER_NEEDS,
    Need(
        "a say in each member's power: the uplink, or the split 'min_rate' or 'agent'",
        lambda config: config.split in (None, "min_rate", "agent"),
        ("split",),
    ),
)

AGENTS = [
    Listed("fixed-power", "min_rate.rules:FixedPower", "Near-far, with fixed shares or full power", RULE_NEEDS),
    Listed("fractional-power", "min_rate.rules:FractionalPower", "Near-far, with more power for the weak", RULE_NEEDS),
    Listed("matching", "min_rate.solvers:Matching", "Swap matching, then the default allocator", SOLVER_NEEDS, rank=1),
    Listed(
        "optimum", "min_rate.solvers:Optimum", "The best plan that annealing finds for a slot", SOLVER_NEEDS, rank=1
    ),
]

# A penalty can make any reward negative, so a share of the reference's would mean nothing.
_PENALTY = Need("a penalty for missing a minimum rate", lambda config: config.min_rate_penalty)
BOARDS = [Anchors((*SOLVER_NEEDS, needs.NO_OWN_PARTS, _PENALTY), "optimum", "random", rank=-1)]

_RULES = ("uniform", "random", "near-far", "greedy", "fixed-power", "fractional-power", "matching", "optimum")
LINEUPS = {"NOMA-MultiCellQoS-v0": (*_RULES, "ippo", "mdrl-ul-plus"), "NOMA-Uplink-v0": (*_RULES, "ippo")}
