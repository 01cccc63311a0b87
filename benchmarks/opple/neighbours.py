"""Figure 3D: does an object share its shape, or its texture, with the object whose code is nearest?"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Integer, Shaped
from scipy.spatial import KDTree

from benchmarks.opple.sightings import Sighting
from benchmarks.results import Figures
from whatwhere.evaluation.segmentation import DETECTED_IOU

SHUFFLES = 1000
SHUFFLE_BINS = 12


def neighbour_test(sightings: Sequence[Sighting], rng: np.random.Generator) -> Figures | None:
    """The test on objects that were found with an IoU over 0.5; None unless two clips have some."""
    kept = [(each, each.found.code) for each in sightings if each.found is not None and each.iou > DETECTED_IOU]
    seen, clips = [each for each, _ in kept], np.array([each.clip for each, _ in kept])
    if len(set(clips)) < 2:
        return None
    neighbours = nearest_in_other_clips(np.array([code for _, code in kept]), clips)
    bodies = np.unique([(each.clip, each.true.id) for each in seen], axis=0, return_inverse=True)[1].ravel()
    return {
        "views": len(seen),
        "objects": int(bodies.max()) + 1,
        "shape": against_shuffles(np.array([each.true.shape for each in seen]), neighbours, bodies, rng),
        "texture": against_shuffles(np.array([each.true.material for each in seen]), neighbours, bodies, rng),
    }


def nearest_in_other_clips(
    codes: Float[np.ndarray, "n c"], clips: Integer[np.ndarray, " n"]
) -> Integer[np.ndarray, " n"]:
    """The index of each code's nearest neighbour. Its own clip is left out, since that shows the very same object."""
    _, nearest = KDTree(codes).query(codes, np.bincount(clips).max() + 1)
    return nearest[np.arange(len(codes)), (clips[nearest] != clips[:, None]).argmax(1)]


def against_shuffles(
    labels: Shaped[np.ndarray, " n"],
    neighbours: Integer[np.ndarray, " n"],
    bodies: Integer[np.ndarray, " n"],
    rng: np.random.Generator,
) -> Figures:
    """The share of views that have their neighbour's label, and the same with the labels shuffled.

    `bodies` numbers the objects from 0. All views of one get the same new label, or chance would vary too little.
    """
    kinds, numbers = np.unique(labels, return_inverse=True)
    by_body = numbers[np.unique(bodies, return_index=True)[1]]
    shuffled = (rng.permutation(by_body)[bodies] for _ in range(SHUFFLES))
    chance = np.array([np.mean(each == each[neighbours]) for each in shuffled])
    counts, edges = np.histogram(chance, SHUFFLE_BINS)
    return {
        "kinds": len(kinds),
        "same": float(np.mean(numbers == numbers[neighbours])),
        "shuffles": SHUFFLES,
        "shuffled_mean": float(chance.mean()),
        "shuffled_deviation": float(chance.std()),
        "shuffled_counts": counts.tolist(),
        "shuffled_range": [float(edges[0]), float(edges[-1])],
    }


def repeated_objects(sightings: Sequence[Sighting]) -> int:
    """How many objects come again in another clip with the same shape, texture and size."""
    clips = defaultdict(set)
    for each in sightings:
        # An object stands on the floor, so the height of its centre gives its size.
        clips[each.true.shape, each.true.material, each.true.T_world_object[2, 3]].add(each.clip)
    return sum(len(found_in) - 1 for found_in in clips.values())
