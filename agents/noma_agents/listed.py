"""What a subpackage's `listing.py` holds. The catalogue finds each one, and none may import torch.

A listing has up to three names: `AGENTS`, a list of `Listed`; `BOARDS`, a list of `Anchors`; and `LINEUPS`, which maps
a task's id to the agents on its committed leaderboard.
"""

from typing import NamedTuple

from noma_agents.needs import Need


class Listed(NamedTuple):
    """An agent under a name. Of those that share a name, a task gets the first that fits.

    Attributes:
        target: `module:Class` inside `noma_agents`. It is imported on demand.
        needs: The first says which kind of task it is for.
        rank: The lower comes first.
    """

    name: str
    target: str
    summary: str
    needs: tuple[Need, ...]
    rank: int = 0


class Anchors(NamedTuple):
    """What the scores on a board are measured against. A task gets the first whose needs it meets and whose agents fit.

    Attributes:
        reference: The agent that scores 100.
        floor: The agent that scores 0, where a reward's zero means nothing.
        rank: The lower comes first.
    """

    needs: tuple[Need, ...]
    reference: str
    floor: str | None = None
    rank: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        return (self.reference, self.floor) if self.floor else (self.reference,)
