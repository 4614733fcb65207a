import io
from pathlib import Path

import numpy as np
from PIL import Image

from noma_agents import draws, generators
from noma_agents.adapters import ask
from noma_agents.catalogue import agents_for
from noma_agents.storage import write_atomically
from noma_bench.commands.values import assignments, task_id
from noma_bench.entries import DEFAULT_TASK, problem_config, resolve
from noma_envs import checks
from noma_envs.faces.screen import Screen


def run(
    source: str | None = None,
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
        source: Anything that `noma evaluate` takes. By default `greedy` where it can play, and otherwise `uniform`.
        env: The task's keywords, as KEY=VALUE.
        out: A .png or .gif file.
        slots: The most frames in a GIF.
    """
    checks.choice("picture type", out.suffix.lower(), (".png", ".gif"))
    task, keywords = task and task_id(task), assignments(env)
    source = source or (
        "greedy" if "greedy" in agents_for(problem_config(task or DEFAULT_TASK, keywords)) else "uniform"
    )
    entry = resolve(source, task, keywords, per_agent, kind)
    animated = out.suffix.lower() == ".gif"
    simulator, screen, state, frames = entry.config.simulator(1), Screen(False, 1), None, []
    simulator.reset([seed], simulator.everyone, None)
    with generators.borrowed(entry.policy) as reseed:
        for slot in range(checks.integer("slots", slots, 1) if animated else 1):
            with draws.playing([seed % 2**64], slot, reseed):
                action, state = ask(entry.policy, simulator.observe(), state)
            ended = simulator.step(action, (1,), simulator.everyone)[2]
            frames.append(Image.fromarray(np.asarray(screen.show(simulator, 0))))
            if ended.all():
                break
    options = {"save_all": True, "append_images": frames[1:], "duration": 400, "loop": 0} if animated else {}
    frames[0].save(buffer := io.BytesIO(), out.suffix[1:], **options)
    write_atomically(out, buffer.getvalue())
    print(f"Saved {out}")
