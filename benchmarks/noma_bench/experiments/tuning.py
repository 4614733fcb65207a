"""The grid behind the defaults of MDRL-UL and its rivals: six runs each, on validation episodes."""

from noma_bench.experiments.lab import Lab, Study

_HIGH, _LOW = (1e-3, 3e-3, 1e-2), (3e-4, 1e-3, 3e-3)
GRID = {
    "mdrl-ul": ("pair_width", (32, 64), _HIGH),
    "sdrl-ul": ("pair_width", (64, 128), _HIGH),
    "dqn-ddpg": ("width", (64, 128), _LOW),
    "ddpg-ul": ("width", (64, 128), _LOW),
    "drla": ("width", (128, 256), _HIGH),
    "mdrla": ("width", (32, 64), _HIGH),
    "ppo": ("width", (64, 128), _LOW),
    "ippo": ("width", (64, 128), _LOW),
}


def grid(lab: Lab) -> None:
    points = []
    for agent, (width_key, widths, rates) in GRID.items():
        rate_keys = ("learning_rate",) if "ppo" in agent else ("pair_learning_rate", "power_learning_rate")
        for width, rate in lab.some([(width, rate) for width in widths for rate in rates]):
            settings = {"slots": 128_000, width_key: width} | dict.fromkeys(rate_keys, rate)
            label = f"width {width}, rate {rate:g}"
            points.append(lab.point(agent, label, agent, "NOMA-MultiCell-v0", None, settings, split="validation"))
    lab.compare("tuning", "Validation scores of seed 0 after 128,000 slots", "setting", points, plot=False)


STUDIES: dict[str, Study] = {"grid": grid}
