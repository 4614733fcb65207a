"""`mappo` and `qmix`, which play any task whose spaces fit."""

from gymnasium import spaces

from noma_agents.listed import Listed
from noma_agents.needs import ANY_TASK, Need

DISCRETE_ACTIONS = Need(
    "agents with Discrete or MultiDiscrete actions",
    lambda config: isinstance(config.team.action_space(), spaces.Discrete | spaces.MultiDiscrete),
    ("action_format",),
)

# A listing's needs are judged before an agent has chosen its action format, so `Qmix` checks its own.
AGENTS = [
    Listed("mappo", "marl.mappo:Mappo", "Multi-agent PPO: one shared policy, and a central critic", (ANY_TASK,)),
    Listed("qmix", "marl.qmix:Qmix", "One shared Q-network, mixed into the team's value", (ANY_TASK,)),
]

LINEUPS = {"NOMA-GrantFree-v0": ("mappo",), "NOMA-MultiCell-v0": ("mappo", "qmix")}
