import io
from pathlib import Path

import numpy as np
from PIL import Image

from noma_agents.adapters import ask
from noma_agents.storage import write_atomically
from noma_bench.commands.values import assignments, task_id
from noma_bench.entries import resolve
from noma_envs import checks
from noma_envs.faces.screen import Screen


def run(
    source: str = "greedy",
    /,
    task: str | None = None,
    env: tuple[str, ...] = (),
    out: Path = Path("out/render.png"),
    slots: int = 20,
    seed: int = 0,
    per_agent: bool = False,
    kind: str | None = None,
) -> None:
    """Save a picture of an agent's first slot, or an animation of an episode.

    Args:
        source: Anything that `noma evaluate` takes.
        env: The task's keywords, as KEY=VALUE.
        out: A .png or .gif file.
        slots: The most frames in a GIF.
    """
    checks.choice("picture type", out.suffix.lower(), (".png", ".gif"))
    entry = resolve(source, task and task_id(task), assignments(env), per_agent, kind)
    animated = out.suffix.lower() == ".gif"
    simulator, screen, state, frames = entry.config.simulator(1), Screen(False, 1), None, []
    simulator.reset([seed], simulator.everyone, None)
    for _ in range(min(checks.integer("slots", slots, 1), entry.config.episode_length) if animated else 1):
        action, state = ask(entry.policy, simulator.observe(), state)
        simulator.step(action, (1,), simulator.everyone)
        frames.append(Image.fromarray(np.asarray(screen.show(simulator, 0))))
    options = {"save_all": True, "append_images": frames[1:], "duration": 400, "loop": 0} if animated else {}
    frames[0].save(buffer := io.BytesIO(), out.suffix[1:], **options)
    write_atomically(out, buffer.getvalue())
    print(f"Saved {out}")
