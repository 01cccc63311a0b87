"""`column-paper` and `gpu-column-paper`: every table and figure of the paper, on the episodes of `ycb14`."""

import itertools
import math
from statistics import fmean

from benchmarks.ccn.pictures import extreme_views, imagined_views, reaching_strips
from benchmarks.ccn.processes import processes
from benchmarks.ccn.scores import accuracy_by_looks, goal_errors
from benchmarks.ccn.votes import roc
from benchmarks.columns import Columns, Starmap, ycb_columns
from benchmarks.episodes import accuracy
from benchmarks.gpu import require_gpu
from benchmarks.results import Figures, Options
from benchmarks.ycb14 import KNOWN, LOOKS, MOST_LOOKS, PUBLISHED, QUICK_PAPER_SECONDS, all_episodes, paper_columns
from whatwhere.training.devices import spare_cores
from whatwhere.training.model_folder import read_config

GPU_SECONDS = 150.0  # For all nine at once, which leaves the episodes time to end within five minutes.
TABLE_4 = {  # The mean and the deviation of the distance error as printed, then those of the angle in radians.
    "001_chips_can": (0.00328, 0.00824, 0.15997, 0.21259),
    "002_master_chef_can": (0.00036, 0.00034, 0.06246, 0.03844),
    "003_cracker_box": (0.00028, 0.00023, 0.04659, 0.02674),
    "005_tomato_soup_can": (0.00073, 0.00104, 0.08653, 0.07021),
    "006_mustard_bottle": (0.00070, 0.00072, 0.06351, 0.03818),
    "008_pudding_box": (0.00051, 0.00052, 0.06190, 0.03843),
    "011_banana": (0.00055, 0.00042, 0.07482, 0.03592),
    "012_strawberry": (0.00573, 0.01181, 0.16699, 0.15705),
    "025_mug": (0.00083, 0.00128, 0.09098, 0.10232),
}


def column_paper(options: Options) -> Figures:
    """Both recipes. Their columns and episodes are those of `ycb14` and `ycb14-paper`, and are not made twice."""
    published = {
        name: {
            "mm": {"mean": 1000 * metres, "deviation": 1000 * metres_deviation},
            "degrees": {"mean": math.degrees(turn), "deviation": math.degrees(turn_deviation)},
        }
        for name, (metres, metres_deviation, turn, turn_deviation) in TABLE_4.items()
    }
    paper = paper_columns(options)
    return {
        "fast": experiments(ycb_columns(KNOWN), "fast", options),
        "paper": experiments(paper, "paper", options) | {"training": _training(paper)},
        "published": PUBLISHED | {"goals": published},
    }


def gpu_column_paper(options: Options) -> Figures:
    """The `paper` recipe, with its columns sharing one GPU. A quick run needs none."""
    if not options.quick:
        require_gpu()
    workers = min(len(KNOWN), spare_cores())
    with processes(workers) as starmap:
        columns = ycb_columns(KNOWN, "paper", QUICK_PAPER_SECONDS if options.quick else GPU_SECONDS, starmap)
        figures = experiments(columns, "paper-gpu", options, starmap)
    return figures | {"training": _training(columns) | {"at_once": workers}}


def experiments(columns: Columns, label: str, options: Options, starmap: Starmap = itertools.starmap) -> Figures:
    """One library's numbers, and its three pictures, whose names end in `label`."""
    episodes, library = all_episodes(columns, options, starmap), columns.library
    figures = {
        "episodes": len(episodes.named),
        "draws": len(episodes.by_draw),
        "accuracy_by_looks": accuracy_by_looks(episodes.by_draw, MOST_LOOKS),
        "unknown_accuracy": accuracy([record for record in episodes.named if record["expected"] is None], LOOKS),
        "roc": roc(columns, options, starmap),
        "goals": {name: goal_errors([r for r in episodes.reached if r["object"] == name]) for name in KNOWN},
        "all_goals": goal_errors(episodes.reached) | {"count": len(episodes.reached)},
    }
    imagined_views(library, options.seed, options.pictures / f"column-imagined-{label}.jpg")
    reaching_strips(library, options.seed, options.pictures / f"column-reaching-{label}.jpg")
    return figures | {"views": extreme_views(library, options.seed, options.pictures / f"column-views-{label}.jpg")}


def _training(columns: Columns) -> Figures:
    """How far a `paper` column got, on average. Its squared error is to be held to the recipe's tolerance."""
    configs = [read_config(columns.library.entry(name).folder) for name in KNOWN]
    ends = [config["training"] for config in configs]
    return {
        "seconds": fmean(columns.teach_seconds.values()),
        "steps": fmean(end["step"] for end in ends),
        "views": fmean(end["views"] for end in ends),
        "prediction_error": fmean(end["prediction"] / end["prediction_multiplier"] for end in ends),
    }
