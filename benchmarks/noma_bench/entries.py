"""From what a user names to a policy that the protocol can play."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from noma_agents.adapters import adapted
from noma_agents.catalogue import canonical, find, is_learner, is_path, learner_of
from noma_agents.storage import digest, unstamped
from noma_bench import foreign
from noma_bench.results import INTERFACE
from noma_envs import make_config

DEFAULT_TASK = "NOMA-MultiCell-v0"
RECORD_VERSION = 1


@dataclass(frozen=True)
class Entry:
    name: str
    task: str
    config: Any
    policy: Any
    record: dict[str, Any] = field(default_factory=dict)  # fields of `Result` about its training


def config_for(kind: Any, task: str, keywords: dict[str, Any]) -> Any:
    """The task as an agent or its class plays it, unless `keywords` say how power is chosen."""
    config = make_config(task)
    own = kind.interface(config) if hasattr(kind, "interface") and "power" not in keywords else {}
    if keywords.get("split") == "agent":  # which is part of the action, and not of the discrete one
        own = {"power": "agent", "action_format": "dict"}
    return config.replace(**own | keywords)


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / "record.json"
    return unstamped("record", RECORD_VERSION, path.read_bytes(), path)


def resolve(
    source: Any, task: str | None, keywords: dict[str, Any], per_agent: bool = False, kind: Any = None
) -> Entry:
    """`source` is an agent's name, a run folder, a weights file, an SB3 model or its `.zip`, `module:object`, a policy,
    or a class or function that makes one from a config."""
    family = make_config(task or DEFAULT_TASK).family
    if is_path(source, family):
        path = Path(source)
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist")
        if path.suffix != ".zip":
            return _from_weights(path, task, keywords, kind)
        return Entry(path.stem, task or DEFAULT_TASK, *foreign.from_archive(path, task or DEFAULT_TASK, keywords))

    task = task or DEFAULT_TASK
    found = find(source, family) if isinstance(source, str) else source
    name = canonical(source) if isinstance(source, str) else getattr(found, "__name__", type(found).__name__)
    if is_learner(found):
        from noma_agents.weights import shipped_for

        config = config_for(found, task, keywords)
        weights = shipped_for(name, found, config)
        return Entry(name, task, config, weights.load(found, config), _identity(weights))
    if foreign.is_model(found):
        return Entry(name, task, *foreign.from_model(name, found, task, keywords))
    if hasattr(getattr(found, "config", None), "describe") and not isinstance(
        found, type
    ):  # it acts as it was built to
        built = found.config
        config = make_config(task, **{key: getattr(built, key) for key in INTERFACE if hasattr(built, key)} | keywords)
        if built.describe() != config.describe():
            other = [key for key, value in built.describe().items() if config.describe().get(key) != value]
            raise ValueError(
                f"{name} was built for other values of {', '.join(other)}: pass the same task and keywords"
            )
    else:
        config = config_for(found, task, keywords)
    policy = found(config) if isinstance(found, type) or (callable(found) and not hasattr(found, "predict")) else found
    return Entry(name, task, config, adapted(policy, config, per_agent))


def _identity(weights: Any) -> dict[str, Any]:
    return {"seed": weights.seed, "weights": digest(weights.path.read_bytes())}


def _from_weights(path: Path, task: str | None, keywords: dict[str, Any], kind: Any) -> Entry:
    """Weights are scored on what they were trained for, apart from `keywords`, or on another task's defaults."""
    from noma_agents.weights import Weights

    weights = Weights.open(path)
    task = task or weights.task
    learner = learner_of(weights, make_config(task).family, kind)
    trained = {key: value for key, value in weights.config.items() if key != "channels"} if task == weights.task else {}
    if "power" in keywords:
        trained.pop("action_format", None)
    config = config_for(learner, task, trained | keywords)
    if weights.config["channels"] is not None and config.describe()["channels"] in (None, weights.config["channels"]):
        raise ValueError(f"{path} was trained on replayed channels: score it on another trace, with channels=")
    record = _identity(weights) | ({"training": read_record(path)} if (path / "record.json").exists() else {})
    return Entry(weights.agent, task, config, weights.load(learner, config), record)
