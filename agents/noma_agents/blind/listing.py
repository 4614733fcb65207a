"""`uniform`, which is on every board."""

from noma_agents.listed import Listed
from noma_agents.needs import ANY_TASK
from noma_envs.tasks import BUILT_IN

AGENTS = [Listed("uniform", "blind.uniform:Uniform", "Random actions, power included, with no help", (ANY_TASK,))]
LINEUPS = dict.fromkeys(BUILT_IN, ("uniform",))
