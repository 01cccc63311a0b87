"""`baselines`, `gpu-baselines` and `sprites`: rivals and recipes side by side, each in its own process."""

import json
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.baselines import colour_clusters, flow_clusters, mask_figures, true_masks
from benchmarks.gpu import require_gpu
from benchmarks.results import ROOT, Figures, Options, target
from benchmarks.rooms import training_rooms, unseen_rooms
from whatwhere.errors import WhatwhereError
from whatwhere.training.devices import best_device

PUBLISHED = ("slot-attention", "monet", "genesis")
SEPARATED = 0.7  # ARI-FG. One segment for all sprites scores 0.
CAVEAT = "Every method gets the same time, which is far below the published training of the rivals and of OPPLE."


def baselines(options: Options) -> Figures:
    """Fifteen minutes each on `rooms`, one after the other."""
    return _compare(0.5 if options.quick else 15, options, together=False)


def gpu_baselines(options: Options) -> Figures:
    """Forty-five seconds on `rooms`, with all five sharing one GPU and its host."""
    require_gpu()
    return _compare(0.75, options, together=True)


def sprites(options: Options) -> Figures:
    """Does each rival separate plain shapes? On a GPU they share it for 90 seconds; on a CPU each has half an hour."""
    together = best_device().type != "cpu"
    minutes = 1 if options.quick else 1.5 if together else 30
    methods = _trials(PUBLISHED, minutes, options, "--sprites", together=together)
    targets = {name: target(figures["ari_fg"], ">=", SEPARATED) for name, figures in methods.items()}
    return {"at_the_same_time": together, "methods": methods, "targets": targets}


def _compare(minutes: float, options: Options, *, together: bool) -> Figures:
    training_rooms("rooms", options)  # Simulated once, before the processes look for them.
    test = unseen_rooms("rooms", options)
    truth, unlearned = true_masks(test), {"colour k-means": colour_clusters, "flow k-means": flow_clusters}
    with ThreadPoolExecutor(1 + len(unlearned) * together) as pool:
        trials = pool.submit(_trials, ("fast", "paper", *PUBLISHED), minutes, options, together=together)
        scores = pool.map(lambda method: mask_figures(truth, method(test)), unlearned.values())
        methods = trials.result() | dict(zip(unlearned, scores, strict=True))
    best = max(methods[name]["iou"] for name in PUBLISHED)
    targets = {"iou": target(methods["fast"]["iou"], ">=", 2 * best)}
    return {"caveat": CAVEAT, "minutes": minutes, "at_the_same_time": together, "methods": methods, "targets": targets}


def _trials(methods: Sequence[str], minutes: float, options: Options, *flags: str, together: bool) -> Figures:
    flags += (f"--minutes={minutes}", f"--seed={options.seed}", *["--quick"] * options.quick)

    def trial(method: str) -> Figures:
        command = [sys.executable, "-m", "benchmarks.rivals", method, *flags]
        finished = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
        if finished.returncode:
            raise WhatwhereError(f"The trial of {method} ended with status {finished.returncode}.")
        print(f"{method}: {finished.stdout}", end="", file=sys.stderr)
        return dict(json.loads(finished.stdout))

    with ThreadPoolExecutor(len(methods)) as pool:
        return dict(zip(methods, (pool.map if together else map)(trial, methods), strict=True))
