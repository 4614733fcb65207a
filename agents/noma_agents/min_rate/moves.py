"""Lists of edits for `edits.revise`. They are drawn once, so that a slot's plan depends on that slot alone."""

from typing import Any

import numpy as np

from noma_agents.min_rate.edits import (
    ADMIT,
    ADMIT_HERE,
    ALL,
    DROP,
    EDIT,
    EXCHANGE,
    REPLACE,
    SCALE,
    SET,
    SWAP,
    TARGET,
)
from noma_envs.multicell import MultiCellConfig

_PASSES = 4  # of swap matching
_RAISED = 0.8  # the share of moves that also raise the target, under max-min


def listed(kind: int, count: int, **fields: Any) -> np.ndarray:
    """Edits of one kind, each a group of its own."""
    edits = np.zeros(count, EDIT)
    for name, values in {"kind": kind, "last": True, **fields}.items():
        edits[name] = values
    return edits


def grouped(*parts: np.ndarray) -> np.ndarray:
    """`[count, len(parts)]`: each row has one edit of each part, and is judged as a whole."""
    groups = np.stack(parts, axis=1)
    groups["last"][:, :-1] = False
    return groups


def has_spare_users(config: MultiCellConfig) -> bool:
    """Whether swaps alone cannot reach every valid choice of members."""
    full = set(config.scenario.seats) == {config.subchannels * config.places}
    return not (full and config.coverage) or config.scenario.associates


def opening(config: MultiCellConfig, rng: np.random.Generator) -> np.ndarray:
    """Shuffle the members, and then serve as many of them as gain from it."""
    size = config.cells * config.subchannels * config.places
    parts = [_drawn(config, rng, REPLACE, size * has_spare_users(config)), _drawn(config, rng, SWAP, 3 * size)]
    if config.phy.uplink:  # and some links' decoding orders
        links = rng.integers(config.subchannels, size=rng.integers(size))
        parts.append(_drawn(config, rng, SWAP, len(links), n=links, other_n=links))
    for part in parts:
        part["tolerance"] = np.inf
    if config.min_rate_penalty:
        parts.append(_drawn(config, rng, ADMIT, 2 * size))
    if config.objective == "max_min":
        parts.append(_raising())
    return np.concatenate(parts)


def annealing(
    config: MultiCellConfig, rng: np.random.Generator, temperatures: np.ndarray, lenient: float
) -> np.ndarray:
    """A random move for each temperature, which is a share of the objective (Kirkpatrick et al., Science 220, 1983).

    At first the share `lenient` of each penalty is forgiven, so that the search can pass through an outage.
    """
    count = len(temperatures)
    recipes = _recipes(config, rng, count)
    odds = np.array([odds for odds, _ in recipes])
    chosen = rng.choice(len(recipes), count, p=odds / odds.sum())
    groups, used = np.zeros((count, 3), EDIT), np.zeros((count, 3), bool)
    for index, (_, parts) in enumerate(recipes):
        rows = chosen == index
        groups[rows, : len(parts)], used[rows, : len(parts)] = grouped(*(part[rows] for part in parts)), True
    if config.objective == "max_min":  # a move seldom raises the lowest rate unless everyone is asked for more
        rows = rng.random(count) < _RAISED
        groups["last"][rows], used[rows, 2] = False, True
        groups[rows, 2] = listed(TARGET, rows.sum(), value=1 + np.exp(rng.uniform(-6, -1, rows.sum())))
    groups["tolerance"] = (temperatures * rng.exponential(size=count))[:, None]
    groups["leniency"] = np.linspace(lenient, 0, count)[:, None]
    return groups[used]


def _recipes(config: MultiCellConfig, rng: np.random.Generator, count: int) -> list[tuple[float, list[np.ndarray]]]:
    """Each kind of move with its odds, drawn `count` times."""

    def drawn(kind: int, **fields: Any) -> np.ndarray:
        return _drawn(config, rng, kind, count, **fields)

    def factors(least: float = 0.03, most: float = 2.0) -> np.ndarray:
        return np.exp(rng.normal(size=count) * np.exp(rng.uniform(np.log(least), np.log(most), count)))

    def levels() -> np.ndarray:
        return np.exp(rng.normal(-0.5, 1.5, count)) * (rng.random(count) < 0.7)

    def coins() -> np.ndarray:
        return rng.random(count) < 0.5

    def mostly_first() -> np.ndarray:
        return rng.integers(config.places, size=count) * (rng.random(count) < 0.3)

    swap, replace, drop, admit = drawn(SWAP, value=coins()), drawn(REPLACE), drawn(DROP), drawn(ADMIT)
    here, there = {"m": swap["m"], "n": swap["n"]}, {"m": swap["m"], "n": swap["other_n"]}
    first = rng.integers(config.places, size=count)
    turn = drawn(SWAP, **here, other_n=swap["n"], u=first, other_u=(first + 1) % config.places, value=coins())
    ordered = config.phy.uplink and config.places > 1  # so that the decoding order is a choice
    across, spare, penalised = config.subchannels > 1, has_spare_users(config), config.min_rate_penalty > 0
    return [
        (4 * across, [swap]),
        (2 * across, [swap, drawn(SET, **here, u=0, value=levels())]),
        (1 * across, [swap, drawn(SWAP, n=swap["n"], other_n=swap["other_n"], value=0)]),
        (0.5 * (config.places > 1), [turn]),
        (1.5 * ordered * across, [swap, turn]),
        (1 * ordered, [turn, drawn(SET, **here, u=mostly_first(), value=levels())]),
        (1 * ordered * penalised, [turn, drawn(ADMIT_HERE)]),
        (1 * across, [drawn(EXCHANGE, u=ALL)]),
        (0.3 * across, [drawn(EXCHANGE, m=ALL, u=ALL)]),
        (3 * spare, [replace]),
        (1.5 * spare, [replace, drawn(SET, m=replace["m"], n=replace["n"], u=0, value=levels())]),
        (3, [drawn(SCALE, u=mostly_first(), value=factors())]),
        (0.7, [drawn(SCALE, m=ALL, u=ALL, value=factors())]),
        (1, [drawn(SET, u=mostly_first(), value=levels())]),
        (1, [drawn(SET, **here, u=0, value=0), drawn(SET, n=swap["n"], u=mostly_first(), value=levels())]),
        (0.7 * across, [drawn(SCALE, **link, u=mostly_first(), value=factors()) for link in (here, there)]),
        (0.5 * penalised, [drop]),
        (0.2 * penalised, [drawn(DROP, u=ALL)]),
        (0.5 * penalised, [drop, drawn(SET, n=drop["n"], u=0, value=levels())]),
        (1 * penalised, [admit]),
        (1 * penalised, [admit, drop]),
        (1 * penalised, [admit, drawn(SET, m=ALL, u=0, value=0.1 * levels())]),
        (2 * penalised * across, [admit, swap]),
        (2 * penalised * across, [swap, drawn(ADMIT_HERE)]),
        (1 * penalised * spare, [replace, drawn(ADMIT_HERE)]),
        (1 * penalised * across, [swap, drawn(DROP, **here, u=config.places - 1)]),
        (4 * (config.objective == "max_min"), [drawn(TARGET, value=factors(0.002, 0.3))]),
    ]


def _drawn(config: MultiCellConfig, rng: np.random.Generator, kind: int, count: int, **fields: Any) -> np.ndarray:
    """Edits at random places, but for the given `fields`."""
    subchannels, n = config.subchannels, rng.integers(config.subchannels, size=count)
    random = {
        "m": rng.integers(config.cells, size=count),
        "n": n,
        "other_n": (n + rng.integers(1, max(subchannels, 2), size=count)) % subchannels,
        "u": rng.integers(config.places, size=count),
        "other_u": rng.integers(config.places, size=count),
        "value": rng.random(count, np.float32),
    }
    return listed(kind, count, **random | fields)


def swap_matching(config: MultiCellConfig) -> np.ndarray:
    """Switch every link on, and then try every swap a few times over, each time after serving whoever can be."""
    users, subchannels = config.total_users, np.arange(config.subchannels)
    one_pass = [_every_swap(config)]
    if config.min_rate_penalty:
        one_pass.insert(0, listed(ADMIT, users, value=(np.arange(users)[::-1] + 0.5) / users))
    if config.objective == "max_min":
        one_pass.insert(0, _raising())
    return np.concatenate([listed(SET, len(subchannels), m=ALL, n=subchannels, value=1), *one_pass * _PASSES])


def _raising() -> np.ndarray:
    """Under max-min, from nothing to within a step of the highest common rate."""
    return listed(TARGET, 40, value=1.5)


def _every_swap(config: MultiCellConfig) -> np.ndarray:
    """Each exchange of two members of a cell, and each replacement of one, in turn."""
    size, seats = config.subchannels * config.places, max(config.scenario.seats)
    m, one, two = np.indices((config.cells, size, size)).reshape(3, -1)
    (n, u), (other_n, other_u) = np.divmod(one, config.places), np.divmod(two, config.places)
    changes = [listed(SWAP, len(m), m=m, n=n, u=u, other_n=other_n, other_u=other_u)[n < other_n]]
    if has_spare_users(config):
        m, n, u, seat = np.indices((config.cells, config.subchannels, config.places, seats)).reshape(4, -1)
        changes.append(listed(REPLACE, len(m), m=m, n=n, u=u, value=(seat + 0.5) / seats))
    alone = np.concatenate(changes)
    if not config.min_rate_penalty:
        return alone
    return np.concatenate([alone, grouped(alone, listed(ADMIT_HERE, len(alone))).ravel()])
