"""Keeping a plan's watts within the budgets."""

import numpy as np

from noma_envs.jit import formula, small_kernel

SLACK = 1e-4  # relative; float32 sums over a cell's links


@small_kernel
def limit(
    members: np.ndarray,
    max_power_w: np.ndarray,
    user_power_w: np.ndarray,
    rules: np.ndarray,
    watts: np.ndarray,
    spent_w: np.ndarray,
) -> None:
    """Scale `watts` down in place, in proportion: to each link's cap, and then to each cell's or user's budget.

    Args:
        members: `[B, M, N, U]`. An empty place, or a link with no member, gets nothing.
        max_power_w: `[B, M]`, for the downlink.
        user_power_w: `[B, K]`, for the uplink.
        watts: `[B, M, N, U]` for each member, or `[B, M, N, 1]` for each link.
        spent_w: `[K]` of working space.
    """
    batch, cells, subchannels, places = members.shape
    values, cap_w = watts.shape[3], rules[0].link_power_w
    for b in range(batch):
        for m in range(cells):
            cell_w = 0.0
            for n in range(subchannels):
                link_w, highest = 0.0, -1
                for u in range(places):
                    highest = max(highest, members[b, m, n, u])
                for u in range(values):
                    watts[b, m, n, u] *= (members[b, m, n, u] if values == places else highest) >= 0
                    link_w += watts[b, m, n, u]
                for u in range(values if link_w > cap_w else 0):
                    watts[b, m, n, u] *= cap_w / link_w
                cell_w += min(link_w, cap_w)
            if not rules[0].uplink and cell_w > max_power_w[b, m] * (1 + 1e-6):
                for n in range(subchannels):
                    for u in range(values):
                        watts[b, m, n, u] *= max_power_w[b, m] / cell_w
        if rules[0].uplink:
            _limit_users(members, user_power_w, b, watts, spent_w)


@formula
def _limit_users(members: np.ndarray, user_power_w: np.ndarray, b: int, watts: np.ndarray, spent_w: np.ndarray) -> None:
    _, cells, subchannels, places = members.shape
    for user in range(len(spent_w)):
        spent_w[user] = 0
    for m in range(cells):
        for n in range(subchannels):
            for u in range(places):
                spent_w[np.uint64(max(members[b, m, n, u], 0))] += watts[b, m, n, u]
        for n in range(subchannels):
            for u in range(places):
                k = np.uint64(max(members[b, m, n, u], 0))
                if spent_w[k] > user_power_w[b, k]:
                    watts[b, m, n, u] *= user_power_w[b, k] / spent_w[k]


def check_budgets(
    name: str, members: np.ndarray, watts: np.ndarray, max_power_w: np.ndarray, user_power_w: float, rules: np.ndarray
) -> None:
    """Refuse watts `[B, M, N]` or `[B, M, N, U]` that `limit` would have to scale down."""
    link_w = watts.sum(axis=3) if watts.ndim == 4 else watts
    spent: tuple[str, np.ndarray, str, np.ndarray | float]
    if rules[0]["uplink"]:
        users = members + 1 + (members.max(initial=0) + 2) * np.arange(len(members))[:, None, None, None]
        spent = "a user", np.bincount(users.ravel(), watts.ravel()), "user_power_w", user_power_w
    else:
        spent = "a cell", link_w.sum(axis=2), "max_power_w", max_power_w
    for who, spent_w, keyword, budget_w in (spent, ("a link", link_w, "link_power_w", rules[0]["link_power_w"])):
        if (over := spent_w > budget_w * (1 + SLACK)).any():
            budget = np.broadcast_to(budget_w, over.shape)[over][0]
            raise ValueError(
                f"{name} break the budget: {who} spends {spent_w[over][0]:g} W, and {keyword} is {budget:g}"
            )
