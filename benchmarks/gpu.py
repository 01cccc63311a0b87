"""`gpu`: two minutes of training on `rooms`, against thirty on two cores, and the same model on both devices."""

import json
import statistics
import time
from dataclasses import asdict

import numpy as np
import torch

from benchmarks.cache import trained
from benchmarks.columns import log
from benchmarks.device_search import search_race
from benchmarks.results import RESULTS, Figures, Options, target
from benchmarks.rooms import training_rooms, unseen_rooms
from whatwhere import Recording, Segmenter
from whatwhere.errors import WhatwhereError
from whatwhere.evaluation.evaluate import evaluate

COMPARED_CLIPS = 30


def require_gpu() -> None:
    """Refuse to go on without CUDA."""
    if not torch.cuda.is_available():
        raise WhatwhereError("This benchmark needs a GPU, and torch finds no CUDA device.")


def gpu(options: Options) -> Figures:
    """The targets are the scores in results/rooms.json, so the model is scored on the CPU, as that one was."""
    require_gpu()
    test, two_cores = unseen_rooms("rooms", options), json.loads((RESULTS / "rooms.json").read_text())
    model, training = trained(training_rooms("rooms", options), minutes=1 if options.quick else 2)
    on_gpu, on_cpu = (Segmenter.load(model, device=device) for device in ("cuda", "cpu"))
    few = Recording(test.clips[:COMPARED_CLIPS])
    races = {"against_cpu": _against_cpu(on_gpu, on_cpu, few), "search": search_race(few, "cuda")}
    log("Scoring the model.")
    figures = evaluate(test, on_cpu).to_json()
    targets = {name: target(figures[name], ">=", two_cores[name]) for name in ("iou", "ari_fg")}
    targets["training_minutes"] = training.targets()["training_minutes"]
    return figures | races | {"training": asdict(training), "targets": targets}


def _against_cpu(on_gpu: Segmenter, on_cpu: Segmenter, recording: Recording) -> Figures:
    images = [frame.load() for clip in recording.clips for frame in clip.frames]
    figures, objects, depths = {"images": len(images), "cpu_threads": torch.get_num_threads()}, [], []
    for segmenter in (on_gpu, on_cpu):
        found, seconds = [], []
        for image in images:
            started = time.perf_counter()
            found.append(segmenter(image))
            seconds.append(time.perf_counter() - started)
        figures[f"{segmenter.device.type}_call_ms"] = 1000 * statistics.median(seconds)
        objects.append(np.array([each.masks > 0 for each in found]))
        depths.append(np.array([each.depth for each in found]))
    return figures | {
        "object_pixels_iou": float((objects[0] & objects[1]).sum() / max((objects[0] | objects[1]).sum(), 1)),
        "median_depth_difference": float(np.median(np.abs(depths[0] / depths[1] - 1))),
    }
