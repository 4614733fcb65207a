"""Model-based solvers for one slot. They decode the gains from the observation, as any agent may."""

from noma_agents.multicell.solvers.alternating import Alternating
from noma_agents.multicell.solvers.bound import upper_bound
from noma_agents.multicell.solvers.optimum import Optimum
from noma_agents.multicell.solvers.pairing import Matching, best_pairs

__all__ = ["Alternating", "Matching", "Optimum", "best_pairs", "upper_bound"]
