"""Lessons, varied at random and stacked into the targets of one training step."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from numba import njit
from torch import Tensor

from whatwhere.discovery.fast.lessons import Lesson
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.variations import mirrored, pasted, turned
from whatwhere.geometry.camera import Camera

USUAL_AREA = 300.0  # Pixels. Smaller objects weigh more a pixel, and larger ones less.


@dataclass(frozen=True)
class Batch:
    images: Float[Tensor, "b 3 h w"]
    on_object: Float[Tensor, "b h w"]
    mask_weight: Float[Tensor, "b h w"]
    votes: Float[Tensor, "b 3 h w"]
    """The offset to the object's centre, and its log radius."""
    vote_weight: Float[Tensor, "b h w"]
    log_depth: Float[Tensor, "b h w"]
    depth_weight: Float[Tensor, "b h w"]
    pairs: UInt8[Tensor, "n 2 side side 4"]
    turns: Float[Tensor, " n"]


def make_batch(
    lessons: list[Lesson],
    camera: Camera,
    recipe: FastRecipe,
    scarcity: float,
    rng: np.random.Generator,
    device: torch.device,
) -> Batch:
    """`scarcity` runs from 0, for a recording with frames enough, to 1."""
    lessons = [
        turned(lesson, camera, recipe.most_turn * rng.uniform(-1, 1, 3), recipe.most_zoom * rng.uniform(-0.5, 1))
        if rng.random() < scarcity
        else lesson
        for lesson in lessons
    ]
    lessons = [mirrored(lesson) if rng.random() < 0.5 else lesson for lesson in lessons]
    donors = lessons[1:] + lessons[:1]
    lessons = [
        pasted(lesson, donor, rng) if rng.random() < recipe.paste_chance else lesson
        for lesson, donor in zip(lessons, donors, strict=True)
    ]
    gains = np.exp(
        recipe.colour_jitter
        * (1 + scarcity)
        * (rng.normal(size=(len(lessons), 1)) + rng.normal(size=(len(lessons), 3)) / 3)
    )
    images = np.stack([cv2.transform(lesson.image, np.diag(gain)) for lesson, gain in zip(lessons, gains, strict=True)])
    targets = np.empty((7, *images.shape[:3]), np.float32)
    for n, lesson in enumerate(lessons):
        _fill_targets(lesson.masks, lesson.mask_weight, lesson.depth_weight, targets[:, n])
    log_depth = np.stack([lesson.log_depth for lesson in lessons])
    on_object, mask_weight, vote_weight, depth_weight, *_ = stacked = torch.from_numpy(targets).to(device)
    return Batch(
        images=torch.from_numpy(images).to(device).permute(0, 3, 1, 2) / 255,
        on_object=on_object,
        mask_weight=mask_weight,
        votes=stacked[4:7].transpose(0, 1),
        vote_weight=vote_weight,
        log_depth=torch.from_numpy(log_depth).to(device).float(),
        depth_weight=depth_weight,
        pairs=torch.from_numpy(np.concatenate([lesson.pairs for lesson in lessons])).to(device),
        turns=torch.from_numpy(np.concatenate([lesson.turns for lesson in lessons])).to(device),
    )


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _fill_targets(masks: np.ndarray, mask_weight: np.ndarray, depth_weight: np.ndarray, out: np.ndarray) -> None:
    height, width = masks.shape
    areas, xs, ys = np.full(256, 1e-6), np.zeros(256), np.zeros(256)
    for row in range(height):
        for column in range(width):
            number = masks[row, column]
            areas[number] += 1
            xs[number] += column
            ys[number] += row
    radii, emphasis = np.sqrt(areas / np.pi), np.minimum(np.sqrt(USUAL_AREA / areas), 2.0)
    xs, ys, log_radii = xs / areas, ys / areas, np.log(radii)
    for row in range(height):
        for column in range(width):
            number, weight = masks[row, column], mask_weight[row, column] / 255
            on_object = number > 0
            out[0, row, column] = on_object
            out[1, row, column] = weight * (max(emphasis[number], 1.0) if on_object else 1.0)
            out[2, row, column] = weight * emphasis[number] * on_object
            out[3, row, column] = depth_weight[row, column] / 255 * (1 + 2 * emphasis[number] * on_object)
            out[4, row, column] = xs[number] - column
            out[5, row, column] = ys[number] - row
            out[6, row, column] = log_radii[number]
