"""Where the grant-free task departs from the plain loop."""

from noma_envs.simulator import Simulator


class MeanAimSimulator(Simulator):
    """Devices know their mean gains, and nothing of the fading."""

    def _refresh(self) -> None:
        super()._refresh()
        self.slot.known = self.channel.mean_gains[:, :, None].repeat(self.config.subchannels, axis=2)
