"""What a model makes of each true object in single images, and samples for Figures 3E-F and 4."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from benchmarks.results import Figures
from whatwhere import Recording, Segmenter
from whatwhere.discovery.segmentation import FoundObject
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.evaluation.single_images import true_positions
from whatwhere.recordings.truth import TrueObject, read_truth

PLOTTED_OBJECTS = 300
PLOTTED_IMAGES = 250


@dataclass(frozen=True, eq=False)
class Sighting:
    """One true object that shows in one image."""

    clip: int
    frame: int
    true: TrueObject
    position: Float[np.ndarray, "3"]
    """The true centroid of its visible surface, in the camera's frame."""
    pixels: int
    iou: float
    found: FoundObject | None
    """The object that is matched to it, however poorly."""


def sightings_of(segmenter: Segmenter, recording: Recording) -> list[Sighting]:
    """Segment each image of a simulated recording alone."""
    sightings = []
    for number, clip in enumerate(recording.clips):
        for index, (frame, truth) in enumerate(zip(clip.frames, read_truth(clip), strict=True)):
            assert truth.instances is not None
            assert frame.camera is not None
            found = segmenter(frame.load(), frame.camera)
            scores, positions = score_masks(truth.instances, found.masks), true_positions(truth, frame.camera)
            by_id = {each.id: each for each in found.objects}
            for true in (each for each in truth.objects if each.id in scores.ious):
                pixels, match = np.count_nonzero(truth.instances == true.id), by_id.get(scores.matches.get(true.id, 0))
                sightings.append(Sighting(number, index, true, positions[true.id], pixels, scores.ious[true.id], match))
    return sightings


def position_sample(sightings: Sequence[Sighting], rng: np.random.Generator) -> Figures:
    """True and found bearings, to the right of the gaze, and distances of a random few of the matched objects."""
    matched = [(each, each.found.position) for each in sightings if each.found and each.found.position]
    chosen = [matched[index] for index in rng.permutation(len(matched))[:PLOTTED_OBJECTS]]
    sample: Figures = {"matched": len(matched), "iou": [round(each.iou, 2) for each, _ in chosen]}
    for name, points in (("true", [each.position for each, _ in chosen]), ("found", [point for _, point in chosen])):
        sample[f"{name}_degrees"] = [round(math.degrees(math.atan2(x, z)), 1) for x, _, z in points]
        sample[f"{name}_metres"] = [round(math.hypot(*point), 2) for point in points]
    return sample


def depth_sample(segmenter: Segmenter, recording: Recording, rng: np.random.Generator) -> Figures:
    """True and found depths of one random pixel on objects, and one off them, in each of some random images."""
    images = [(clip, index) for clip in recording.clips for index in range(len(clip.frames))]
    sample: Figures = {part: {"true": [], "found": []} for part in ("background", "objects")}
    for clip, index in (images[choice] for choice in rng.permutation(len(images))[:PLOTTED_IMAGES]):
        frame, truth = clip.frames[index], read_truth(clip)[index]
        assert truth.instances is not None
        depths = {"true": truth.depth, "found": segmenter(frame.load(), frame.camera).depth}
        for part, where in (("background", truth.instances == 0), ("objects", truth.instances > 0)):
            if where.any():
                pixel = rng.choice(np.flatnonzero(where))
                for name, depth in depths.items():
                    sample[part][name].append(round(float(depth.flat[pixel]), 2))
    return sample
