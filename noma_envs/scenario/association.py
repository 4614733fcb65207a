"""Which cell serves each user, when each cell has only so many seats."""

import numpy as np

from noma_envs.jit import kernel
from noma_envs.scenario.settings import Scenario, ranks_in_cell
from noma_envs.threads import Rows, spread


class Association:
    """Keeps a channel's `serving[B, K]` and `roster[B, M, seats]` current, in place.

    `preferences` are `[B, M, any, K]`, float32, C-ordered and not negative, such as mean gains. Only the first entry
    of their third axis is read.

    Attributes:
        former: `[B, K]`, the cell that each user last left in this episode, or -1.
    """

    def __init__(self, scenario: Scenario, serving: np.ndarray, roster: np.ndarray, threads: int = 1) -> None:
        self.serving, self.roster, self.threads = serving, roster, threads
        self.former = np.full_like(serving, -1)
        self.by_place, self.margin = not scenario.hands_over, 10 ** (scenario.handover_margin_db / 10)

    def restart(self, preferences: np.ndarray, mask: np.ndarray, placed: np.ndarray | None = None) -> None:
        """Seat everyone afresh. A cell that too many want keeps those who prefer it most, and the rest then take the
        best cell that has a seat left. With no handovers, a user wants the cell that it was `placed` in, if any."""
        own = preferences[mask, :, 0]
        wanted = own.argmax(axis=1)
        if self.by_place and placed is not None:
            wanted = np.where(placed[mask] < 0, wanted, placed[mask])
        order = np.lexsort((-np.take_along_axis(own, wanted[:, None], axis=1)[:, 0], wanted))
        cells = np.take_along_axis(wanted, order, axis=1)
        np.put_along_axis(wanted, order, np.where(ranks_in_cell(cells) < self.roster.shape[2], cells, -1), axis=1)
        self.serving[mask], self.former[mask] = wanted, -1
        spread(_hand_over, self.threads)(mask, preferences, np.inf, self.serving, self.former, self.roster)

    def advance(self, preferences: np.ndarray, mask: np.ndarray) -> None:
        """Move each user to the best cell with a free seat, if that beats its own by more than the margin."""
        spread(_hand_over, self.threads)(mask, preferences, self.margin, self.serving, self.former, self.roster)


@kernel
def _hand_over(mask: Rows, preferences: Rows, margin: float, serving: Rows, former: Rows, roster: Rows) -> None:
    """Users choose in the order of their numbers, and nobody loses a seat. One whose cell is -1 takes any."""
    batch, cells, _, users = preferences.shape
    best, seated = np.empty(users, np.float32), np.empty(cells, np.int64)
    for b in range(batch):
        if not mask[b]:
            continue
        for k in range(users):
            best[k] = 0
        for m in range(cells):
            seated[m] = 0
            for k in range(users):
                best[k] = max(best[k], preferences[b, m, 0, k])
        for k in range(users):
            if serving[b, k] >= 0:
                seated[serving[b, k]] += 1
        for k in range(users):
            own = chosen = serving[b, k]
            bar = -1.0 if own < 0 else margin * preferences[b, own, 0, k]
            for m in range(cells if best[k] > bar else 0):
                if preferences[b, m, 0, k] > bar and seated[m] < roster.shape[2]:
                    chosen, bar = m, preferences[b, m, 0, k]
            if chosen != own:
                serving[b, k], former[b, k] = chosen, own
                seated[chosen] += 1
                if own >= 0:
                    seated[own] -= 1
        for m in range(cells):
            seated[m] = 0
            for seat in range(roster.shape[2]):
                roster[b, m, seat] = -1
        for k in range(users):
            roster[b, serving[b, k], seated[serving[b, k]]] = k
            seated[serving[b, k]] += 1
