"""`kitchen`: depth from real hand-held video of a room in which nothing moves."""

from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path

from benchmarks.cache import cached_recording, trained
from benchmarks.results import Figures, Options, data_folder, target
from whatwhere import Recording, Segmenter
from whatwhere.evaluation.evaluate import evaluate
from whatwhere.recordings.recording import Clip
from whatwhere.recordings.writer import write_clip

BLOCK = 25
TEST_BLOCKS = (3, 7, 11, 15)


def split(clip: Clip) -> tuple[list[Clip], list[Clip]]:
    """Training and test clips. Consecutive blocks are joined, and no clip spans a gap."""
    training: list[Clip] = []
    test: list[Clip] = []
    for is_test, indices in groupby(range(len(clip.frames)), key=lambda index: index // BLOCK in TEST_BLOCKS):
        frames = [clip.frames[index] for index in indices]
        (test if is_test else training).append(replace(clip, name=frames[0].name, frames=frames))
    return training, test


def kitchen(options: Options) -> Figures:
    """15 minutes of training. The test frames are fixed, so the seed is the training's."""
    training_clips, test_clips = split(Recording.open(data_folder("kitchen")).clips[0])

    def write(out: Path) -> None:
        for clip in training_clips:
            write_clip(out / clip.name, clip.frames)

    model, training = trained(cached_recording("kitchen", write), minutes=2 if options.quick else 15, seed=options.seed)
    scores = evaluate(Recording(test_clips), Segmenter.load(model))
    targets = training.targets() | {
        "abs_rel": target(scores.single_images.abs_rel, "<=", 0.15),
        "object_share": target(scores.single_images.object_share, "<", 0.02),
    }
    return scores.to_json() | {"training": asdict(training), "targets": targets}
