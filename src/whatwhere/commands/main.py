"""The `whatwhere` command. Each subcommand imports its work only when it runs, so `--help` answers at once."""

import sys
from collections.abc import Sequence

import tyro

from whatwhere.commands.check import Check
from whatwhere.commands.console import say
from whatwhere.commands.convert import Convert
from whatwhere.commands.demo import Demo
from whatwhere.commands.evaluate import Evaluate
from whatwhere.commands.explore import Explore
from whatwhere.commands.export import Export
from whatwhere.commands.info import Info
from whatwhere.commands.library import Library
from whatwhere.commands.predict import Predict
from whatwhere.commands.process import tune_process
from whatwhere.commands.reach import Reach
from whatwhere.commands.recognize import Recognize
from whatwhere.commands.segment import Segment
from whatwhere.commands.simulate import Simulate
from whatwhere.commands.teach import Teach
from whatwhere.commands.train import Train
from whatwhere.commands.view import View
from whatwhere.errors import WhatwhereError

Command = (
    Demo
    | Simulate
    | Check
    | Convert
    | Train
    | Segment
    | Predict
    | Evaluate
    | Teach
    | Recognize
    | Reach
    | Explore
    | View
    | Library
    | Export
    | Info
)

MISTAKE = 1
INTERRUPTED = 130  # What shells report for Ctrl-C.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Without `arguments`, it is the whole of this process."""
    if arguments is None:
        tune_process()
        arguments = sys.argv[1:]
    command: Command = tyro.cli(
        Command,
        prog="whatwhere",
        description="Learn what is in front of a camera, and where it is, from images and the camera's own motion.",
        args=arguments or ["--help"],
        config=(tyro.conf.FlagCreatePairsOff,),
    )
    try:
        return command.run()
    except (WhatwhereError, OSError) as error:
        say(f"whatwhere: {error}")
        return MISTAKE
    except KeyboardInterrupt:
        say("whatwhere: interrupted." + (" Repeat the command to resume." if isinstance(command, Train) else ""))
        return INTERRUPTED
