import dataclasses

from noma_agents.catalogue import AGENTS, canonical, find, is_learner
from noma_bench.commands.values import task_id
from noma_bench.tables import Table
from noma_envs import TASKS, checks, make_config


def run(name: str | None = None, /) -> None:
    """Show the tasks and agents.

    Args:
        name: A task, to see its keywords, or a learner, to see its settings.
    """
    if name is None:
        rows = []
        for family, agents in AGENTS.items():
            tasks = ", ".join(task for task, config in TASKS.items() if config.family == family)
            rows += [(tasks, {"agent": agent, "what it is": summary}) for agent, (_, summary) in agents.items()]
        Table("Tasks and their agents", rows).show()
    elif ":" in name or name.lower() in map(str.lower, TASKS):
        defaults = make_config(task := task_id(name)).describe()
        Table(task, [("", {"keyword": key, "default": repr(value)}) for key, value in defaults.items()]).show()
    else:
        name = canonical(name)
        checks.choice("task or agent", name, [*TASKS, *(agent for agents in AGENTS.values() for agent in agents)])
        for family in (family for family, agents in AGENTS.items() if name in agents):
            title, kind = f"{name} ({family}): {AGENTS[family][name][1]}", find(name, family)
            if not is_learner(kind):
                print(title)
                continue
            presets = {preset: dataclasses.asdict(settings) for preset, settings in kind.presets.items()}
            rows = [
                ("", {"setting": key} | {p: repr(one[key]) for p, one in presets.items()}) for key in presets["default"]
            ]
            Table(title, rows).show()
