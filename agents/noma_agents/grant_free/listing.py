"""The grant-free rules. The board's score is the share of packets delivered, so it has no anchors."""

from noma_agents.listed import Listed
from noma_agents.needs import NO_ADDED_ACTIONS, task_is
from noma_envs.grant_free.config import GrantFreeConfig

GRANT_FREE = task_is("the grant-free task", GrantFreeConfig)
NEEDS = (GRANT_FREE, NO_ADDED_ACTIONS)

AGENTS = [
    Listed("aloha", "grant_free.rules:Aloha", "A random resource, with a fixed probability", NEEDS),
    Listed("reservation", "grant_free.rules:Reservation", "Keep what worked, and contend for what is quiet", NEEDS),
    Listed("genie", "grant_free.genie:Genie", "A central matching of packets to resources", NEEDS),
]

LINEUPS = {"NOMA-GrantFree-v0": ("aloha", "reservation", "genie")}
