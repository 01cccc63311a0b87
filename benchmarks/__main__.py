"""`python -m benchmarks NAME [--seed S] [--quick]`."""

import json
import sys
import time
from functools import partial
from typing import Annotated

import tyro

from benchmarks import (
    ablations,
    check,
    clutter,
    eth80,
    gpu,
    kitchen,
    memory,
    paper,
    rooms,
    rough,
    speed,
    still,
    street,
    workspace,
    ycb14,
    ycb77,
)
from benchmarks.ccn import protocols as ccn
from benchmarks.ccn.ablations import column_ablations
from benchmarks.opple.protocol import opple
from benchmarks.results import RESULTS, Options, commit, hardware
from benchmarks.rivals import protocols as rivals
from whatwhere.errors import WhatwhereError

PROTOCOLS = {
    "rooms": rooms.rooms,
    "dim-rooms": rooms.dim_rooms,
    "seeds": rooms.seeds,
    "first-minutes": rooms.first_minutes,
    "street": street.street,
    "ablations": ablations.ablations,
    "kitchen": kitchen.kitchen,
    "noisy-poses": rough.noisy_poses,
    "tilted": rough.tilted,
    "pets": still.pets,
    "pets-tune": partial(still.pets, tuning=True),
    "belt": still.belt,
    "memory": memory.memory,
    "paper": paper.paper,
    "ycb14": ycb14.ycb14,
    "ycb14-paper": ycb14.ycb14_paper,
    "column-paper": ccn.column_paper,
    "gpu-column-paper": ccn.gpu_column_paper,
    "column-ablations": column_ablations,
    "ycb77": ycb77.ycb77,
    "eth80": eth80.eth80,
    "eth80-tune": partial(eth80.eth80, tuning=True),
    "clutter": clutter.clutter,
    "workspace": workspace.workspace,
    "workspace-speed": workspace.workspace_speed,
    "check": check.check,
    "speed": speed.speed,
    "gpu": gpu.gpu,
    "opple": opple,
    "baselines": rivals.baselines,
    "gpu-baselines": rivals.gpu_baselines,
    "sprites": rivals.sprites,
}
UNRECORDED = ("eth80-tune", "pets-tune")  # Figures to tune on are not results.


def main(
    name: Annotated[str, tyro.conf.arg(constructor=tyro.extras.literal_type_from_choices(PROTOCOLS))],
    /,
    seed: int | None = None,
    quick: bool = False,
) -> None:
    """Run one benchmark, print its figures as JSON, and write them to benchmarks/results/NAME.json.

    Args:
        name: Which benchmark.
        seed: Draw other test cases, and write no file.
        quick: Use little data and training so as to take under five minutes, and write no file.
    """
    options = Options(seed or 0, quick, recorded=seed is None and not quick and name not in UNRECORDED)
    started = time.monotonic()
    about = {"benchmark": name, "commit": commit(), "hardware": hardware(), "seed": options.seed, "quick": quick}
    figures = PROTOCOLS[name](options)
    result = about | {"seconds": round(time.monotonic() - started, 1)} | figures
    if options.recorded:
        RESULTS.mkdir(exist_ok=True)
        (RESULTS / f"{name}.json").write_text(json.dumps(result, indent=2) + "\n")
    print(json.dumps(result))


if __name__ == "__main__":
    try:
        tyro.cli(main, prog="python -m benchmarks", config=(tyro.conf.FlagCreatePairsOff,))
    except WhatwhereError as error:
        sys.exit(f"benchmarks: {error}")
    except KeyboardInterrupt:
        sys.exit("benchmarks: interrupted. Repeat the command to resume.")
