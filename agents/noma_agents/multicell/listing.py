"""The multi-cell agents, and the board of the tasks that pay for each slot by itself."""

from noma_agents import needs
from noma_agents.listed import Anchors, Listed
from noma_agents.needs import MULTI_CELL, Needs

SOLVER_NEEDS: Needs = (*needs.PAIR_LINKS, needs.NO_CAPS, needs.SHANNON, needs.SUMMED_RATES)
OPTIMUM_NEEDS: Needs = (*SOLVER_NEEDS, needs.SIC, needs.NO_PRIORITIES)
GRAPH_NEEDS = (*OPTIMUM_NEEDS, needs.ONE_SLOT)
# The first paper's learners have an input for each gain and an output for each pair, and share one budget.
PAPER_NEEDS: Needs = (
    *(MULTI_CELL, needs.ONE_SLOT, needs.TWO_PLACES, needs.DOWNLINK, needs.SHANNON),
    *(needs.HOME_CELLS, needs.NO_ADDED_OBSERVATIONS, needs.ONE_BUDGET, needs.NO_LINK_CAP),
)
FIXED_CHANNEL_NEEDS = (*PAPER_NEEDS, needs.NO_OWN_PARTS, needs.NO_ADDED_ACTIONS)  # they train as they play
# With a ledger no solver of one slot is the reference, and this one serves as a baseline.
_NO_SLOT_PENALTY = needs.NO_PENALTY._replace(holds=lambda config: config.ledger or not config.min_rate_penalty)

AGENTS = [
    Listed("random", "multicell.heuristics:Random", "Random pairs", (MULTI_CELL,)),
    Listed("near-far", "multicell.heuristics:NearFar", "Strong users with weak ones, by mean gain", (MULTI_CELL,)),
    Listed("greedy", "multicell.heuristics:Greedy", "Each link's two highest-SINR users", (MULTI_CELL,)),
    Listed("matching", "multicell.solvers:Matching", "Swap matching, then Dinkelbach power", SOLVER_NEEDS),
    Listed("alternating", "multicell.solvers:Alternating", "Best pairs and best power in turn", SOLVER_NEEDS),
    Listed(
        "optimum",
        "multicell.solvers:Optimum",
        "The joint optimum of a slot, or the best known",
        (*OPTIMUM_NEEDS, _NO_SLOT_PENALTY),
    ),
    Listed(
        "mdrl-ul",
        "multicell.mdrl_ul.learner:MdrlUl",
        "Sun et al.: a value network a link, and the ULNN's power",
        PAPER_NEEDS,
    ),
    Listed("mdrl-ul-plus", "multicell.mdrl_ul.learner:MdrlUlPlus", "MDRL-UL with its weaknesses mended", PAPER_NEEDS),
    Listed("sdrl-ul", "multicell.mdrl_ul.learner:SdrlUl", "MDRL-UL with one network for all links", PAPER_NEEDS),
    Listed("dqn-ddpg", "multicell.ddpg:DqnDdpg", "A DQN a link for pairs, DDPG for power", PAPER_NEEDS),
    Listed("ddpg-ul", "multicell.ddpg:DdpgUl", "DDPG scores pairs, an unsupervised MLP sets power", PAPER_NEEDS),
    Listed("drla", "multicell.q_learning:Drla", "One deep Q-learner over pairs and power levels", PAPER_NEEDS),
    Listed(
        "mdrla", "multicell.q_learning:Mdrla", "Independent deep Q-learners over pairs and power levels", PAPER_NEEDS
    ),
    Listed(
        "drla-fixed",
        "multicell.q_learning:DrlaFixed",
        "DRLA trained afresh on each slot's channel",
        FIXED_CHANNEL_NEEDS,
    ),
    Listed(
        "mdrla-fixed",
        "multicell.q_learning:MdrlaFixed",
        "MDRLA trained afresh on each slot's channel",
        FIXED_CHANNEL_NEEDS,
    ),
    Listed("ppo", "sb3.ppo:Ppo", "Stable-Baselines3's PPO, central", (MULTI_CELL,)),
    Listed("ippo", "sb3.ppo:Ippo", "Stable-Baselines3's PPO, one policy shared by all links", (MULTI_CELL,)),
    Listed("graph", "multicell.graph:Graph", "An equivariant network for power, with exact pairing", GRAPH_NEEDS),
]

BOARDS = [Anchors((MULTI_CELL, needs.ONE_SLOT, needs.NO_OWN_PARTS), "optimum")]

# The fixed-channel learners are too slow for every test slot: `noma reproduce mdrl-ul` scores them on a subset.
LINEUPS = {
    "NOMA-MultiCell-v0": tuple(one.name for one in AGENTS if not one.name.endswith("-fixed")),
    "NOMA-MultiCellLarge-v0": ("random", "near-far", "greedy", "matching", "alternating", "optimum", "graph"),
}
