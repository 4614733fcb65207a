"""One round of priced water-filling: each cell in turn gives its senders the power that is best for the whole network.

A watt costs a sender the price of power, plus the harm that it does to other seats (Huang, Berry and Honig, IEEE JSAC
24(5), 2006). A minimum rate is a floor on its power, as in Foschini and Miljanic (IEEE TVT 42(4), 1993).
A seat on its floor loses no rate to noise but needs more watts, so its price carries on what those watts cost.
"""

from typing import Any

import numpy as np

from noma_envs.allocation.senders import (
    HUGE,
    OF_BUDGET,
    OF_LINK,
    TINY,
    Record,
    divide,
    hear,
    nats_at,
    signal_and_noise_w,
)
from noma_envs.jit import Whole, formula, small_kernel
from noma_envs.phy.member import FRACTIONAL_EXPONENT
from noma_envs.rules import FRACTIONAL, PAPER

# What a round does to a subchannel's powers.
DONE = 0  # nothing
HOLD = 1  # it only sets the prices
FREE = 2
CLOSE = 3  # they rise only to their floors, so that the floors settle
FLOORS = 4  # they go to their floors, even over the budget

_PROPOSE, _FIT, _PRICE = range(3)
_GROWTH = 4.0  # the most by which an urge, or a power under FLOORS, grows in a round

# `rise` and `change` are the largest relative ones of the last round.
SUBCHANNEL = np.dtype([("mode", "i8"), ("age", "i8"), ("rise", "f8"), ("change", "f8")], align=True)


@small_kernel
def sweep(seats: np.ndarray, coupling: np.ndarray, subchannels: np.ndarray, rule: Record, setup: Record) -> None:
    """For each cell in turn: its senders propose their powers, are fitted to their budgets, and set their prices."""
    per_link = setup.places // setup.width
    for m in range(setup.cells):
        for step in (_PROPOSE, _FIT, _PRICE):
            for n in range(setup.subchannels):
                state, base = subchannels[n], n * setup.span
                link = base + m * setup.places
                for j in range(per_link if state.mode != DONE else np.uint64(0)):
                    first = link + j * setup.width
                    sender = seats[first]
                    if not sender.count:
                        break
                    if step == _PROPOSE:
                        hear(seats, coupling, rule, setup, base, first)
                        divide(seats, rule, setup, first, np.bool_(False))
                        harm, column = 0.0, m * per_link + j
                        for i in range(base, base + setup.span):
                            harm += coupling[i, column] * seats[i].exposure
                        sender.cost, sender.mates_cost = max(setup.price + harm, 0.1 * setup.price), 0.0
                        _propose(seats, rule, setup, state, first)
                    elif step == _PRICE:
                        _set_prices(seats, rule, first, state.mode)
                    elif state.mode != FLOORS:
                        if rule.uplink and first == link and rule.link_power_w < HUGE:
                            _fit(seats, first, np.uint64(OF_LINK), np.float64(rule.link_power_w))
                        if sender.ring[OF_BUDGET] != first and sender.power_w > 0:
                            _fit(seats, first, np.uint64(OF_BUDGET), sender.budget_w)


@small_kernel
def reorder(seats: np.ndarray, coupling: np.ndarray, setup: Record, base: Whole) -> None:
    """Uplink: let two members of equal weight trade their loudness at the site, if the louder one pays more for it.

    That changes the order in which they are decoded, which no small step would.
    """
    span, places = np.int64(setup.span), np.int64(setup.places)
    for link in range(base, base + span, places):
        for i in range(link, link + places):
            seat, cost = seats[i], setup.price
            for other in range(base, base + span):
                cost += 0.0 if link <= other < link + places else coupling[other, i - base] * seats[other].exposure
            seat.cost = cost * seat.quiet_w
            for j in range(link, i if seat.count else link):
                mate = seats[j]
                own_w, mate_w = mate.gain * mate.power_w * seat.quiet_w, seat.gain * seat.power_w * mate.quiet_w
                saves = (seat.cost - mate.cost) * (seat.power_w - own_w) > 0
                if saves and seat.weight == mate.weight and own_w <= seat.budget_w and mate_w <= mate.budget_w:
                    seat.power_w, mate.power_w, seat.nats, mate.nats = own_w, mate_w, mate.nats, seat.nats


@formula
def _watts_for(seat: Record, sinr: float) -> float:
    """The sender's watts that give a seat this SINR, which are HUGE if none do."""
    lead = seat.share - sinr * seat.beside
    return (sinr * (seat.noise_w + seat.beside_w) - seat.fixed_w) / lead if lead > 0 else HUGE


@formula
def _slope_and_curve(seat: Record, power_w: float) -> tuple[float, float]:
    """The first derivative of a seat's nats in its sender's watts, and minus the second."""
    own_w, noise_w = signal_and_noise_w(seat, power_w)
    per_both = 1 / (noise_w * (noise_w * seat.gap + own_w))
    slope = (seat.share * (seat.noise_w + seat.beside_w) - seat.beside * seat.fixed_w) * per_both
    return slope, slope * per_both * (seat.share * noise_w + seat.beside * (2 * seat.gap * noise_w + own_w))


@formula
def _wanted_w(sender: Record, extra_cost: float) -> float:
    return max(min(sender.level / (sender.cost + extra_cost) - sender.offset_w, sender.ceiling_w), sender.floor_w)


@formula
def _propose(seats: np.ndarray, rule: Record, setup: Record, state: Record, first: Any) -> None:
    """Set a sender's floor, ceiling and water level, and move it to its best power were its budget its own."""
    sender = seats[first]
    end, old_w, most_w = first + sender.count, sender.power_w, min(sender.budget_w, rule.link_power_w)
    floor_w, sender.binding = 0.0, sender.ranked
    for i in range(first, end):
        seat = seats[i]
        if not seat.follows and (seat.target > 0 or seat.fixed_w < 0):
            needed_w = _watts_for(seat, seat.target) * (1 + setup.margin)
            if needed_w >= HUGE and state.mode != FLOORS:
                seat.promised, seat.target = False, 0.0
            elif needed_w > floor_w:
                floor_w, sender.binding = needed_w, i
    sender.shortage = floor_w / most_w
    sender.floor_w = min(floor_w, _GROWTH * old_w + 1e-6 * most_w if state.mode == FLOORS else most_w)
    at_w = max(old_w, sender.floor_w)
    for i in range(first, end):
        seat = seats[i]
        seat.slope, seat.curve = (0.0, 0.0) if seat.follows else _slope_and_curve(seat, at_w)
        seat.full_w = HUGE if seat.max_sinr > HUGE else _watts_for(seat, seat.max_sinr)
    # One Newton step on 1 / slope, which is exact for one logarithm, on each piece between the seats' caps.
    best_w, sender.level, sender.offset_w, sender.ceiling_w = -HUGE, 0.0, 0.0, 0.0
    for piece in range(first, end if seats[first].max_sinr < HUGE else first + np.uint64(1)):
        slope, curve, top_w = 0.0, 0.0, seats[piece].full_w
        for i in range(first, end):
            weight = seats[i].weight * (seats[i].full_w >= top_w)
            slope, curve = slope + weight * seats[i].slope, curve + weight * seats[i].curve
        if rule.uplink and not rule.residual and state.mode != FLOORS:
            slope, curve = _less_louder_mates(seats, setup, first, at_w, slope, curve)
        if curve > 0 and state.mode != FLOORS:
            reach_w = slope / curve
            wanted_w = min(slope * reach_w / sender.cost - reach_w + at_w, top_w)
            if wanted_w > best_w:
                best_w, sender.level, sender.offset_w, sender.ceiling_w = (
                    wanted_w,
                    slope * reach_w,
                    reach_w - at_w,
                    top_w,
                )
    sender.ceiling_w = min(sender.ceiling_w, most_w if state.mode == FREE else old_w)
    if state.mode == HOLD:
        sender.floor_w = old_w
    sender.power_w = _wanted_w(sender, 0.0)
    per_w = 1 / (old_w + TINY)
    state.rise, state.change = (
        max(state.rise, floor_w * per_w - 1),
        max(state.change, abs(sender.power_w - old_w) * per_w),
    )


@formula
def _less_louder_mates(
    seats: np.ndarray, setup: Record, first: Any, at_w: float, slope: float, curve: float
) -> tuple[float, float]:
    """Uplink: move what a sender takes from the members decoded before it out of its cost, and into its slope.

    It nearly cancels the sender's own gain, so as a fixed cost it would let the power only creep.
    """
    sender, harm, bend, priced, i = seats[first], 0.0, 0.0, 0.0, seats[first].ring[OF_LINK]
    while i != first:
        mate, loudness = seats[i], seats[i].gain * seats[i].power_w * sender.quiet_w  # in the sender's watts
        if loudness > at_w and mate.price == mate.weight:
            noise_w, at = sender.noise_w + at_w, mate.ring[OF_LINK]
            while at != i:
                between = seats[at].gain * seats[at].power_w * sender.quiet_w
                noise_w, at = noise_w + between * (at != first and at_w < between < loudness), seats[at].ring[OF_LINK]
            per_noise, per_all = 1 / noise_w, 1 / (noise_w + loudness / mate.gap)
            harm, bend = harm + mate.weight * (per_noise - per_all), bend + mate.weight * (per_noise**2 - per_all**2)
            priced += mate.exposure * mate.quiet_w * sender.gain
        i = mate.ring[OF_LINK]
    if harm >= slope or bend >= curve:
        return slope, curve
    sender.cost, sender.mates_cost = max(sender.cost - priced, setup.price), harm
    return slope - harm, curve - bend


@small_kernel
def _fit(seats: np.ndarray, first: Any, ring: Any, budget_w: float) -> None:
    """Raise the cost of a watt for the senders of a ring, until together they keep to their budget."""
    left_w, spent_w, floors_w, levels, keenest, i = budget_w, 0.0, 0.0, 0.0, 0.0, first
    while True:
        sender = seats[i]
        if sender.active and sender.count:
            spent_w, floors_w, levels = spent_w + sender.power_w, floors_w + sender.floor_w, levels + sender.level
            keenest = max(keenest, sender.level / max(sender.offset_w + sender.floor_w, TINY) - sender.cost)
        else:
            left_w -= sender.power_w
        i = sender.ring[ring]
        if i == first:
            break
    left_w = max(left_w, 0.0)
    if spent_w <= left_w + 1e-9 * budget_w:
        return
    short = floors_w >= left_w
    low, high = 0.0, keenest if short else min(keenest, levels / (left_w - floors_w))
    low_w, high_w, all_floors = spent_w, floors_w, True
    for _ in range(0 if short else 12):
        middle, total_w = (low + high) / 2, 0.0
        while True:
            total_w += _wanted_w(seats[i], middle) if seats[i].active and seats[i].count else 0.0
            i = seats[i].ring[ring]
            if i == first:
                break
        if total_w > left_w:
            low, low_w = middle, total_w
        else:
            high, high_w, all_floors = middle, total_w, False
    while True:
        sender = seats[i]
        if sender.active and sender.count:
            if short:
                sender.power_w = sender.floor_w = sender.floor_w * left_w / (floors_w + TINY)
            else:  # between the two ends of the bisection, where the budget is met exactly
                least_w = sender.floor_w if all_floors else _wanted_w(sender, high)
                sender.power_w = least_w + (_wanted_w(sender, low) - least_w) * (left_w - high_w) / (low_w - high_w)
                sender.cost += high
            if sender.floor_w > 0 or not left_w:
                sender.shortage = max(sender.shortage, floors_w / (left_w + TINY))
            sender.ceiling_w = sender.power_w
        i = sender.ring[ring]
        if i == first:
            break


@formula
def _set_prices(seats: np.ndarray, rule: Record, first: Any, mode: int) -> None:
    """Set the nats, price and exposure of a sender's seats at its new power."""
    sender = seats[first]
    end, power_w, binding = first + sender.count, sender.power_w, seats[sender.binding]
    slope, slope_at_caps = -sender.mates_cost, 0.0
    for i in range(first, end):
        seat = seats[i]
        seat.slope = 0.0 if seat.follows else _slope_and_curve(seat, power_w)[0]
        seat.price = seat.weight if mode != FLOORS else 0.0
        if power_w < seat.full_w * 0.999:
            slope += seat.price * seat.slope
        else:
            slope_at_caps += seat.price * seat.slope
    # A seat at its cap, or on the floor, has the price at which the sender is content with its power.
    for i in range(first, end if slope_at_caps > 0 else first):
        if power_w >= seats[i].full_w * 0.999:
            seats[i].price *= min(max(sender.cost - slope, 0.0) / slope_at_caps, 1.0)
    if sender.shortage > 0 and mode != HOLD and (power_w <= sender.floor_w * 1.001 or sender.urge > 1):
        binding.price += max(sender.cost - slope - slope_at_caps, 0.0) / (binding.slope + TINY)
        if mode != FLOORS:  # a sender that is short of watts can only ask the others to be quieter
            growth = min(sender.shortage * 1.02, _GROWTH)
            sender.urge = max(sender.urge * (max(growth, 1.0) if mode == CLOSE else growth), 1.0)
            binding.price = min(binding.price * sender.urge + 0.1 * (sender.urge - 1), HUGE)
    per_left_w = mean = harm_to_weaker = 0.0  # worth of a watt that a follower leaves; sums over the seats
    for at in range(first, end):
        seat = seats[seats[at].ranked]
        own_w, noise_w = signal_and_noise_w(seat, power_w)
        seat.nats = nats_at(seat, own_w / noise_w)
        if seat.follows:
            seat.price, per_target = (
                per_left_w * noise_w * (seat.gap + seat.target) / (1 + seat.target),
                1 / (1 + seat.target),
            )
            seat.exposure = per_left_w * seat.target * per_target
            per_left_w *= (1 + seat.target * rule.residual) * per_target
        else:
            seat.curve = seat.price / (noise_w * seat.gap + own_w)  # the worth of a watt of its own
            seat.exposure = seat.curve * own_w / noise_w
            per_left_w, harm_to_weaker = seat.curve + rule.residual * seat.exposure, harm_to_weaker + seat.exposure
    if sender.count > 1 and (rule.split == PAPER or rule.split == FRACTIONAL):
        # The shares are in proportion to a power of the noise, so noise also moves watts between the seats.
        exponent, harm_to_stronger = 1.0 if rule.split == PAPER else -FRACTIONAL_EXPONENT, 0.0
        for at in range(first, end):
            seat = seats[seats[at].ranked]
            harm_to_weaker -= seat.exposure
            seat.curve -= harm_to_weaker + rule.residual * harm_to_stronger
            harm_to_stronger, mean = harm_to_stronger + seat.exposure, mean + seat.share * seat.curve
        for i in range(first, end):
            seat = seats[i]
            seat.exposure -= exponent * seat.share * power_w / seat.noise_w * (seat.curve - mean)
