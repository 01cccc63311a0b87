"""`python -m benchmarks.speed TEXT...`."""

import json
import sys

import tyro

from benchmarks.results import Options
from benchmarks.speed import PARTS, labelled
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.timing import Machine
from whatwhere.errors import WhatwhereError


def main(texts: tuple[str, ...], /, seed: int = 0, quick: bool = False, prepare: bool = False) -> None:
    """Time some parts of `speed`, and print a line of JSON for each.

    Args:
        texts: Each is segmenter, splat, mesh_views, search or recognition. Or else it chooses the lines of the tables
            that have it in "call NAME: INPUT" or "command NAME: INPUT", as "command segment" and "1920x1080" do.
        seed: Draw other inputs.
        quick: Use fewer rooms and repeats.
        prepare: Time nothing, but make the inputs of those lines. With an empty cache, that includes a training.
    """
    given = Inputs(Options(seed, quick))
    cases = labelled(given)
    words = [text for text in texts if text not in PARTS]
    if not texts or not all(any(text in label for label in cases) for text in words):
        raise WhatwhereError("\n".join(["Name a part, or some text of one of these lines:", *PARTS, *cases]))
    chosen = [case for label, case in cases.items() if any(text in label for text in words)]
    if prepare:
        for case in chosen:
            case.prepare()
        return
    for name in (text for text in texts if text in PARTS):
        print(json.dumps({"name": name} | PARTS[name](given)))
    machine = Machine.measure()
    for case in chosen:
        print(json.dumps(case.time(machine)))


if __name__ == "__main__":
    try:
        tyro.cli(main, prog="python -m benchmarks.speed", config=(tyro.conf.FlagCreatePairsOff,))
    except WhatwhereError as error:
        sys.exit(f"benchmarks.speed: {error}")
