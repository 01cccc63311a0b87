"""`speed`: segmenting and simulating at 128x128, teaching, and looking."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.cache import COMMAND
from benchmarks.look_speed import look_speed
from benchmarks.results import Figures, Options, target
from benchmarks.rooms import FIRST_TEST_SEED
from whatwhere import Recording, Segmenter
from whatwhere.discovery.model import ModelConfig, build_network
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.sim.simulate import simulate

WARM_UP_CALLS = 5
PAPER_CALLS = 40


def speed(options: Options) -> Figures:
    """Discovery's times and recognition's."""
    discovery, recognition = _discovery_speed(options), look_speed(options)
    targets = discovery.pop("targets") | recognition.pop("targets")
    return discovery | recognition | {"targets": targets}


def _discovery_speed(options: Options) -> Figures:
    """The shipped model beside the paper's networks at full width, whose untrained weights take as long."""
    fast = Segmenter.pretrained()
    config = ModelConfig(PaperRecipe(), fast.config.camera, fast.config.scale, fast.config.stride)
    paper = Segmenter(config, build_network(config))
    with tempfile.TemporaryDirectory() as name:
        few, many = Path(name) / "few", Path(name) / "many"
        rooms = partial(simulate, "rooms", seed=FIRST_TEST_SEED + options.seed, quiet=True)
        rooms(few, clips=1)  # Compiles the renderer, which happens once for an installation.
        simulating = _seconds(partial(rooms, many, clips=40 if options.quick else 200))
        images = [frame.load() for clip in Recording.open(many).clips for frame in clip.frames]
        call, paper_call = _median_milliseconds(fast, images), _median_milliseconds(paper, images[:PAPER_CALLS])
        short, long = (_seconds(partial(_segment_command, folder)) for folder in (few, many))
        # The difference between two runs leaves out the start of Python and torch.
        command = 1000 * (long - short) / (len(images) - Recording.open(few).frame_count)
    return {
        "images": len(images),
        "segmenter_ms": call,
        "segment_command_ms": command,
        "segment_command_seconds": long,
        "paper_segmenter_ms": paper_call,
        "simulate_frames_per_second": len(images) / simulating,
        "targets": {
            "segmenter_ms": target(call, "<=", 6),
            "segment_command_ms": target(command, "<=", 6),
            "simulate_frames_per_second": target(len(images) / simulating, ">=", 100),
        },
    }


def _segment_command(folder: Path) -> None:
    subprocess.run([*COMMAND, "segment", str(folder), f"--out={folder}-results"], check=True)


def _median_milliseconds(segmenter: Segmenter, images: Sequence[np.ndarray]) -> float:
    times = [_seconds(partial(segmenter, image)) for image in images]
    return 1000 * statistics.median(times[WARM_UP_CALLS:])


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
