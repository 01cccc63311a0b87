"""Scores of what a segmenter finds in single images: masks, depth, positions and codes."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from whatwhere.discovery.segmentation import Segmentation
from whatwhere.evaluation.segmentation import abs_rel, score_masks
from whatwhere.evaluation.tally import Mean, ratio
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.truth import Truth


@dataclass(frozen=True)
class ImageScores:
    """Scores over a recording's images. One that its truth does not allow is None."""

    images: int
    images_with_masks: int
    images_with_depth: int
    ari_fg_undefined: int
    """Images with true masks that show fewer than two objects, and so are left out of `ari_fg`."""
    images_without_objects: int
    """Images with true masks that show no object, and so add nothing to `iou`."""
    true_objects: int
    detected_objects: int
    """True objects found with an IoU over 0.5. Positions and codes are scored on these."""
    ari_fg: float | None
    iou: float | None
    f1: float | None
    ari: float | None
    object_share: float | None
    """Of all pixels, those that are called objects."""
    abs_rel: float | None
    abs_rel_objects: float | None
    bearing_error_degrees: float | None
    """The median angle between the found and the true centroid of an object's visible surface."""
    distance_error: float | None
    """The median error of the distance to that centroid, as a share of the true distance."""
    code_pairs: int
    """Objects that were detected in two consecutive frames."""
    code_match_rate: float | None
    """The share of them whose nearest code, among all found in the earlier frame, is their own."""


class ImageTally:
    """Gathers `ImageScores` from frames given in order, clip by clip."""

    def __init__(self) -> None:
        self._means: dict[str, Mean] = defaultdict(Mean)
        self._counts: dict[str, int] = defaultdict(int)
        self._bearing_errors: list[float] = []
        self._distance_errors: list[float] = []
        self._previous: tuple[Segmentation, dict[int, int]] | None = None

    def begin_clip(self) -> None:
        """The next frame does not follow the last."""
        self._previous = None

    def add(self, found: Segmentation, truth: Truth, camera: Camera | None) -> None:
        """Score one frame."""
        self._counts["images"] += 1
        self._means["object_share"].add(np.count_nonzero(found.masks) / found.masks.size)
        detected = {} if truth.instances is None else self._add_masks(found, truth.instances)
        if truth.depth is not None and found.depth is not None:
            self._add_depth(found.depth, truth.depth, truth.instances)
            if detected and camera is not None:
                self._add_positions(found, detected, true_positions(truth, camera))
        if self._previous is not None:
            self._add_codes(found, detected, *self._previous)
        self._previous = (found, detected)

    def scores(self) -> ImageScores:
        """The scores of the frames so far."""
        counts, means = self._counts, self._means
        return ImageScores(
            images=counts["images"],
            images_with_masks=counts["masks"],
            images_with_depth=counts["depth"],
            ari_fg_undefined=counts["masks"] - round(means["ari_fg"].weight),
            images_without_objects=counts["empty"],
            true_objects=counts["true"],
            detected_objects=counts["detected"],
            ari_fg=means["ari_fg"].value,
            iou=means["iou"].value,
            f1=ratio(2 * counts["detected"], counts["true"] + counts["found"]),
            ari=means["ari"].value,
            object_share=means["object_share"].value,
            abs_rel=means["abs_rel"].value,
            abs_rel_objects=means["abs_rel_objects"].value,
            bearing_error_degrees=statistics.median(self._bearing_errors) if self._bearing_errors else None,
            distance_error=statistics.median(self._distance_errors) if self._distance_errors else None,
            code_pairs=round(means["code_match"].weight),
            code_match_rate=means["code_match"].value,
        )

    def _add_masks(self, found: Segmentation, instances: np.ndarray) -> dict[int, int]:
        scores = score_masks(instances, found.masks)
        self._counts["masks"] += 1
        self._counts["empty"] += not scores.ious
        self._counts["true"] += len(scores.ious)
        self._counts["found"] += scores.found_count
        self._counts["detected"] += len(scores.detected)
        self._means["ari_fg"].add(scores.ari_fg)
        self._means["ari"].add(scores.ari)
        for iou in scores.ious.values():
            self._means["iou"].add(iou)
        return scores.detected

    def _add_depth(self, found: np.ndarray, depth: np.ndarray, instances: np.ndarray | None) -> None:
        self._counts["depth"] += 1
        known = depth > 0
        self._means["abs_rel"].add(abs_rel(depth, found), int(known.sum()))
        if instances is not None:
            known &= instances > 0
            self._means["abs_rel_objects"].add(abs_rel(depth, found, known), int(known.sum()))

    def _add_positions(self, found: Segmentation, detected: dict[int, int], true: dict[int, np.ndarray]) -> None:
        for true_id in detected.keys() & true.keys():
            position, target = np.array(found.objects[detected[true_id] - 1].position), true[true_id]
            angle = math.atan2(math.hypot(*np.cross(position, target)), position @ target)
            self._bearing_errors.append(math.degrees(angle))
            self._distance_errors.append(abs(math.hypot(*position) / math.hypot(*target) - 1))

    def _add_codes(
        self, found: Segmentation, detected: dict[int, int], earlier: Segmentation, detected_earlier: dict[int, int]
    ) -> None:
        for true_id in detected.keys() & detected_earlier.keys():
            code = found.objects[detected[true_id] - 1].code
            distances = np.linalg.norm([other.code - code for other in earlier.objects], axis=1)
            self._means["code_match"].add(earlier.objects[distances.argmin()].id == detected_earlier[true_id])


def true_positions(truth: Truth, camera: Camera) -> dict[int, Float[np.ndarray, "3"]]:
    """The centroid of each object's visible surface in the camera's frame, where the truth gives its depth."""
    if truth.depth is None or truth.instances is None:
        return {}
    rows, columns = np.divmod(np.flatnonzero((truth.instances > 0) & (truth.depth > 0)), truth.depth.shape[1])
    ids, z = truth.instances[rows, columns], truth.depth[rows, columns]
    points = np.array([(columns + 0.5 - camera.cx) / camera.fx * z, (rows + 0.5 - camera.cy) / camera.fy * z, z])
    return {int(each): points.compress(ids == each, axis=1).mean(1) for each in np.unique(ids)}
