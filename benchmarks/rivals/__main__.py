"""`python -m benchmarks.rivals METHOD [--minutes M] [--sprites]`."""

import json
import sys

import tyro

from benchmarks.results import Options
from benchmarks.rivals.learner import RIVALS
from benchmarks.rivals.trial import on_rooms, on_sprites
from whatwhere.errors import WhatwhereError


def main(method: str, /, minutes: float = 15, sprites: bool = False, seed: int = 0, quick: bool = False) -> None:
    """Train one method on rooms, and print the scores of its masks as JSON.

    Args:
        method: slot-attention, monet, genesis, slot-attention-128, monet-128, monet-128-bigger, fast or paper.
        minutes: How long it trains.
        sprites: Give a rival plain shapes on a plain ground, in place of rooms.
        seed: Draw other test cases.
        quick: Use few rooms.
    """
    known = [*RIVALS] if sprites else [*RIVALS, "fast", "paper"]
    if method not in known:
        raise WhatwhereError(f"There is no method {method!r} for these images. Choose from {', '.join(known)}.")
    if not 0 < minutes < float("inf"):
        raise WhatwhereError(f"The minutes must be a positive number, not {minutes}.")
    print(json.dumps((on_sprites if sprites else on_rooms)(method, minutes, Options(seed, quick))))


if __name__ == "__main__":
    try:
        tyro.cli(main, prog="python -m benchmarks.rivals", config=(tyro.conf.FlagCreatePairsOff,))
    except WhatwhereError as error:
        sys.exit(f"benchmarks: {error}")
