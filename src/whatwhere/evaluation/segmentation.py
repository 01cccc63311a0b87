"""Scores of one image's masks and depth against the truth."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Integer
from scipy.optimize import linear_sum_assignment

from whatwhere.errors import WhatwhereError

DETECTED_IOU = 0.5  # An object counts as detected above this overlap.
FEW_IDS = 256  # Ids below this index a table directly, which spares sorting the pixels.


@dataclass(frozen=True)
class MaskScores:
    """How well one image's found segments agree with its true ones."""

    ari_fg: float | None
    """Adjusted Rand index on true object pixels; None if the image shows fewer than two objects."""
    ari: float
    """Adjusted Rand index on all pixels."""
    ious: dict[int, float]
    """For every visible true object, the IoU with its matched segment; 0 if it has none."""
    matches: dict[int, int]
    """True object id to the found segment that overlaps it and is matched to it, which may be the background, 0."""
    found_count: int
    """Found segments other than the background."""

    @property
    def detected(self) -> dict[int, int]:
        """The matches that pair a true object with a found object at an IoU over one half."""
        return {true: found for true, found in self.matches.items() if found and self.ious[true] > DETECTED_IOU}


def score_masks(true: Integer[np.ndarray, "h w"], found: Integer[np.ndarray, "h w"]) -> MaskScores:
    """Match segments one to one for the greatest total IoU, backgrounds (id 0) included, and score the image."""
    if true.shape != found.shape:
        raise WhatwhereError(f"True masks have the shape {true.shape}, but found ones {found.shape}.")
    (true_ids, rows), (found_ids, columns) = _numbered(true), _numbered(found)
    shape = (len(true_ids), len(found_ids))
    cells = np.multiply(rows, shape[1], dtype=np.intp)  # The only large array that is made.
    overlap = np.bincount(np.add(cells, columns, out=cells, dtype=np.intp), minlength=shape[0] * shape[1]).reshape(
        shape
    )
    in_true, in_found = overlap.any(1), overlap.any(0)
    true_ids, found_ids, overlap = true_ids[in_true], found_ids[in_found], overlap[in_true][:, in_found]
    iou = overlap / (overlap.sum(1, keepdims=True) + overlap.sum(0, keepdims=True) - overlap)

    is_object = true_ids != 0
    ious = dict.fromkeys(true_ids[is_object].tolist(), 0.0)
    matches = {}
    for row, column in zip(*linear_sum_assignment(iou, maximize=True), strict=True):
        if is_object[row] and overlap[row, column]:
            ious[int(true_ids[row])] = float(iou[row, column])
            matches[int(true_ids[row])] = int(found_ids[column])
    return MaskScores(
        ari_fg=adjusted_rand_index(overlap[is_object]) if len(ious) >= 2 else None,
        ari=adjusted_rand_index(overlap),
        ious=ious,
        matches=matches,
        found_count=int(np.count_nonzero(found_ids)),
    )


def _numbered(masks: Integer[np.ndarray, "h w"]) -> tuple[Integer[np.ndarray, " ids"], Integer[np.ndarray, " pixels"]]:
    """Ascending ids, of which some may not occur, and each pixel's index among them."""
    if masks.dtype.kind in "iu" and masks.min(initial=0) >= 0 and (last := int(masks.max(initial=0))) < FEW_IDS:
        return np.arange(last + 1), masks.ravel()
    return np.unique(masks.ravel(), return_inverse=True)


def adjusted_rand_index(overlap: Integer[np.ndarray, "true found"]) -> float:
    """The index of a contingency table. Identical partitions score 1, even those with a single segment."""

    def pairs(counts: np.ndarray) -> int:
        # Python's integers, because the products below pass 64 bits at about 100,000 pixels.
        return sum(count * (count - 1) // 2 for count in counts.ravel().tolist())

    both, in_true, in_found = pairs(overlap), pairs(overlap.sum(1)), pairs(overlap.sum(0))
    if both == in_true == in_found:
        return 1.0
    total = pairs(np.asarray(overlap.sum()))
    return 2 * (both * total - in_true * in_found) / ((in_true + in_found) * total - 2 * in_true * in_found)


def abs_rel(
    true: Float[np.ndarray, "h w"], found: Float[np.ndarray, "h w"], where: Bool[np.ndarray, "h w"] | None = None
) -> float | None:
    """Mean of |found - true| / true with no scale fit, over pixels of known (positive) true depth; None if none is."""
    if true.shape != found.shape:
        raise WhatwhereError(f"True depth has the shape {true.shape}, but found depth {found.shape}.")
    known = np.isfinite(true) & (true > 0)
    if where is not None:
        known &= where
    if not known.all():
        true, found = true[known], found[known]
    return float(np.mean(np.abs(found - true) / true)) if true.size else None
