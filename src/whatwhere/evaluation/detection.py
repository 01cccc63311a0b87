"""Scores of finding an object, and of telling known objects from unknown ones."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whatwhere.errors import WhatwhereError


def box_iou(a: Sequence[float], b: Sequence[float]) -> float:
    """Of two boxes given as left, top, width and height. Two empty boxes score 0."""
    width, height = (max(min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]), 0) for i in (0, 1))
    union = a[2] * a[3] + b[2] * b[3] - width * height
    return float(width * height / union) if union > 0 else 0.0


def roc_curve(positives: Sequence[float], negatives: Sequence[float]) -> Float[np.ndarray, "n 2"]:
    """The false and true positive rates as a threshold falls through the scores, from (0, 0) to (1, 1)."""
    if not len(positives) or not len(negatives):
        raise WhatwhereError("A ROC curve needs at least one positive and one negative score.")
    thresholds = np.unique(np.r_[positives, negatives])[::-1]
    rates = [1 - np.searchsorted(np.sort(scores), thresholds) / len(scores) for scores in (negatives, positives)]
    return np.vstack([(0.0, 0.0), np.stack(rates, axis=1)])


def roc_area(curve: Float[np.ndarray, "n 2"]) -> float:
    """The chance that a positive outscores a negative, with a tie counting half."""
    return float(np.trapezoid(curve[:, 1], curve[:, 0]))
