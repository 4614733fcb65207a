"""MDRL-UL's hyper-parameters. The options that depart from the paper are off by default."""

from dataclasses import dataclass

from noma_agents.multicell.pooled import PooledSettings


@dataclass(frozen=True, kw_only=True)
class MdrlUlSettings(PooledSettings):
    random_actions: int = 10
    """B, the random joint actions tried beside the agents' own. With 0 there is no search."""
    pair_learning_rate: float = 3e-3
    pair_width: int = 64
    """Of the MDRLNN's three hidden layers."""

    power_layers: int = 1
    power_width: int = 16
    power_heads: int = 2
    power_l2: float = 1e-4
    """Lambda of Eq. 30."""

    single_agent: bool = False
    """One network makes every link's choice (Fig. 11)."""
    own_view: bool = False
    """The agents share one network, and each feeds it its own PettingZoo view."""
    centred: bool = False
    """Fit the agents' summed values to the rewards of all candidates, each less its mean over the slot's candidates."""
    late_coverage: bool = False
    """Do not prefer unserved users: leave coverage to the environment's repair."""
    gains_in_attention: bool = False
    """Each link's token carries its subchannel's gains, and gives that link's power, in place of the decoder."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.power_width % self.power_heads or self.power_width % 2:
            raise ValueError("power_width must be even, and a multiple of power_heads")
        if self.single_agent and self.own_view:
            raise ValueError("single_agent and own_view exclude each other")
        if self.centred and not self.random_actions:
            raise ValueError("centred needs random_actions above 0")


PAPER = MdrlUlSettings(
    slots=750,
    rounds=3,
    channel_samples=750,
    slots_per_update=1,
    batch_size=50,
    pool_size=750,
    anneal=False,
    pair_width=256,
    pair_learning_rate=8e-4,
    power_layers=3,
    power_width=512,
    power_heads=8,
    power_learning_rate=1e-4,
)
