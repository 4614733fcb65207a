"""The `noma` command. Each subcommand is the `run` function of a module in `noma_bench.commands`."""

import importlib
import os
import sys
from contextlib import redirect_stdout
from typing import Any, TextIO, cast

import platformdirs

COMMANDS = {
    "list": "show the tasks and agents, or one's keywords",
    "train": "train a learner into a run folder",
    "evaluate": "score agents, run folders, SB3 models or your own policies",
    "sweep": "train and score over keywords x settings x agents x seeds",
    "leaderboard": "print, export, recompute or verify the leaderboards",
    "reproduce": "run a paper's experiments",
    "render": "save a picture or an animation of an agent playing",
    "speed": "measure step rates, decision times and training rates",
}
USAGE = "\n".join(
    ["usage: noma COMMAND [--help] [--traceback]", "", *(f"  {name:<13}{what}" for name, what in COMMANDS.items())]
)
_RESUMABLE = ("train", "sweep", "leaderboard", "reproduce")


class _Output:
    """Standard output whose reader may leave, as `head` does. The command then goes on, and saves its files."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        try:
            self.stream.write(text)
            self.stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
        return len(text)


def main(arguments: list[str] | None = None) -> int:
    with redirect_stdout(cast(TextIO, _Output(sys.stdout))):
        return _run(arguments)


def _run(arguments: list[str] | None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        print(USAGE)
        return 0
    if command not in COMMANDS:
        print(f"noma: unknown command {command!r}\n\n{USAGE}", file=sys.stderr)
        return 2
    sys.path.append(os.getcwd())  # for module:object; last, so that the user's folders shadow nothing
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the networks are small: more threads only wait for each other
    try:  # importing takes long enough for a Ctrl-C, and NumPy must load after the line above
        import tyro

        from noma_bench.commands.options import tidied
        from noma_envs.cache import cache_root, is_writable

        if not is_writable(platformdirs.user_cache_path("matplotlib")):  # or it would list the fonts at every start
            os.environ.setdefault("MPLCONFIGDIR", str(cache_root() / "matplotlib"))
        run = importlib.import_module(f"noma_bench.commands.{command}").run
        tyro.cli(
            run,
            prog=f"noma {command}",
            args=tidied([one for one in rest if one != "--traceback"], run),
            config=(tyro.conf.FlagCreatePairsOff, tyro.conf.OmitArgPrefixes),
        )
    except KeyboardInterrupt:
        advice = " Finished work is saved: run the same command again to resume." if command in _RESUMABLE else ""
        print(f"\nnoma: interrupted.{advice}", file=sys.stderr)
        return 130
    except (ValueError, TypeError, OSError) as error:
        if "--traceback" in rest:
            raise
        print(f"noma: {error}", file=sys.stderr)
        return 1
    return 0
