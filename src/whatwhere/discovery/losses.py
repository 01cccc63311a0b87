"""OPPLE's objective (equation 4), term by term, each with the paper's weight.

Lengths are in the paper's units, and sums over pixels are scaled to the paper's 128x128, so the terms keep their
balance in any scene and at any image size. Padded slots count for nothing.
"""

from typing import Protocol

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from whatwhere.discovery.imagination import Imagination
from whatwhere.discovery.motion import (
    LEAST_LOG,
    ObjectMotion,
    camera_pan,
    estimate_motion,
    match_scores,
    matched_turn_rates,
    predict_yaw,
)
from whatwhere.discovery.percept import Percept
from whatwhere.discovery.prediction import PAPER_SCALE, predict_next
from whatwhere.discovery.triplets import Triplets
from whatwhere.geometry.camera import NEAREST, Camera, unproject
from whatwhere.geometry.rigid import invert, transform_points

PAPER_PIXELS = 128 * 128
DEPTH_WEIGHT = 0.1
MAP_WEIGHT = 0.005
DELTA = 1.0  # Paper units: objects of different scenes are pushed no further apart.
MASK_FLOOR = 1e-4  # A mask that falls far below this gets no gradient.
LARGEST_AREA = 0.1  # The share of the image that an object may cover for free.


class Imaginer(Protocol):
    """Either recipe's network."""

    @property
    def imagination(self) -> Imagination: ...


def prediction_losses(
    network: Imaginer, triplets: Triplets, percepts: tuple[Percept, Percept, Percept], camera: Camera, scale: float
) -> dict[str, Tensor]:
    """The terms `image`, `depth`, `location`, `yaw`, `contrast`, `centroid` and `map`; the objective is their sum.

    Of the three percepts, only the middle one's masks and the last two's depths are read.
    """
    previous, current, following = percepts
    motion = estimate_motion(previous, current, triplets.T_current_previous, triplets.up)
    image, target = triplets.images[:, 1], triplets.images[:, 2]
    prediction = predict_next(image, current, motion, triplets.T_next_current, camera, network.imagination, scale)
    log_ratio = prediction.depth.log() - following.depth.float().clamp(min=NEAREST).log()
    return {
        "image": image_loss(prediction.image, target),
        "depth": DEPTH_WEIGHT * PAPER_PIXELS * log_ratio.square().mean(),
        **spatial_losses(triplets, percepts, motion, camera, scale),
        "map": MAP_WEIGHT * map_loss(current),
    }


def image_loss(predicted: Float[Tensor, "b 3 h w"], target: Float[Tensor, "b 3 h w"]) -> Float[Tensor, ""]:
    """Squared error, summed over an image of the paper's size."""
    return 3 * PAPER_PIXELS * (predicted - target).square().mean()


def spatial_losses(
    triplets: Triplets, percepts: tuple[Percept, Percept, Percept], motion: ObjectMotion, camera: Camera, scale: float
) -> dict[str, Tensor]:
    """The terms `location`, `yaw`, `contrast` and `centroid`. They need no warping, so they cost little."""
    previous, current, following = percepts
    unit = scale / PAPER_SCALE
    positions = current.positions.float()
    moving = motion.match[..., 1:].sum(-1)
    match = match_scores(current, following)[..., 1:]

    predicted = transform_points(triplets.T_next_current, positions + motion.velocity)
    misses = ((following.positions.float()[:, :, None] - predicted[:, None]) / unit).square().mean(-1)

    log_rates = matched_turn_rates(
        previous, current, motion.match, camera_pan(triplets.T_current_previous, triplets.up)
    )
    next_pan = -camera_pan(invert(triplets.T_next_current), triplets.up)
    log_yaw = predict_yaw(current.log_yaw, log_rates, moving, next_pan[:, None])
    divergences = _symmetric_divergence(following.log_yaw.float()[:, :, None], log_yaw[:, None])

    # A batch is drawn at random, so its neighbouring entry is a random other scene.
    apart = ((positions - positions.roll(1, 0)) / unit).abs().sum(-1).clamp(max=DELTA) / 3
    off_centre = ((positions - mask_centroids(current, camera)) / unit).square().mean(-1)
    return {
        "location": _slot_mean((match * misses).sum(-1), following.present),
        "yaw": _slot_mean((match * divergences).sum(-1), following.present),
        "contrast": -_slot_mean(moving * apart, current.present & current.present.roll(1, 0)),
        "centroid": _slot_mean(off_centre, current.present),
    }


def mask_centroids(percept: Percept, camera: Camera) -> Float[Tensor, "b k 3"]:
    """The mean point under each object's mask, in the camera's frame; the origin for an empty mask."""
    masks = percept.masks[:, 1:].float().flatten(2)
    with torch.autocast(masks.device.type, enabled=False):
        sums = masks @ unproject(percept.depth.float(), camera).flatten(1, 2)
    return sums / masks.sum(-1, keepdim=True).clamp(min=MASK_FLOOR)


def map_loss(percept: Percept) -> Float[Tensor, ""]:
    """Keeps objects' masks from vanishing, from swallowing the image and from overlapping. Unweighted."""
    masks = percept.masks[:, 1:].float()
    vanishing = ((MASK_FLOOR - masks).relu().mean((2, 3)) * percept.present).sum(1)
    too_large = (masks.mean((2, 3)) - LARGEST_AREA).relu().sum(1)
    overlap = (masks.sum(1).square() - masks.square().sum(1)).mean((1, 2)) / 2
    return (PAPER_PIXELS * (vanishing + overlap) + too_large).mean()


def _symmetric_divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """The mean of the two Kullback-Leibler divergences."""
    log_p, log_q = log_p.clamp(min=LEAST_LOG), log_q.clamp(min=LEAST_LOG)
    return ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(-1) / 2


def _slot_mean(values: Float[Tensor, "b k"], present: Bool[Tensor, "b k"]) -> Float[Tensor, ""]:
    return (values * present).sum() / present.sum().clamp(min=1)
