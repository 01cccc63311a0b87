"""Batches of three frames in a row: two to estimate motion from, and one to predict."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from whatwhere.discovery.views import Views
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.rigid import invert

UNEVEN = 0.2  # Two gaps in time that differ by more than this share of the longer one break constant velocity.
DRAWS = 8  # Tries at an evenly spaced triplet, before an uneven one has to do.


@dataclass(frozen=True)
class Triplets:
    """Previous, current and next frames. The world is the current camera's frame, which keeps float32 precise."""

    images: Float[Tensor, "b 3 3 h w"]
    T_world_camera: Float[Tensor, "b 3 4 4"]
    up: Float[Tensor, "b 3"]

    @property
    def T_current_previous(self) -> Float[Tensor, "b 4 4"]:
        return self.T_world_camera[:, 0]

    @property
    def T_next_current(self) -> Float[Tensor, "b 4 4"]:
        return invert(self.T_world_camera[:, 2])


def sample_triplets(views: Views, count: int, rng: np.random.Generator, device: torch.device | str) -> Triplets:
    """Draw triplets of frames `views.stride` apart, evenly over the recording, and reverse half of them in time."""
    starts = np.array([max(views.length(clip) - 2 * views.stride, 0) for clip in range(views.clip_count)])
    if not starts.any():
        raise WhatwhereError(f"Learning to predict needs a clip of at least {2 * views.stride + 1} frames.")
    return load_triplets(views, [_draw(views, starts, rng) for _ in range(count)], device)


def load_triplets(views: Views, picks: list[tuple[int, list[int]]], device: torch.device | str) -> Triplets:
    """The triplets named by a clip and three of its frames each."""
    images = np.array([[views.image(clip, index) for index in frames] for clip, frames in picks])
    poses = np.array([[views.pose(clip, index) for index in frames] for clip, frames in picks])
    T_current_world = np.linalg.inv(poses[:, 1])
    up = np.einsum("bij,bj->bi", T_current_world[:, :3, :3], np.array([views.up(clip) for clip, _ in picks]))
    return Triplets(
        images=torch.from_numpy(images).to(device).permute(0, 1, 4, 2, 3) / 255,
        T_world_camera=torch.from_numpy(T_current_world[:, None] @ poses).float().to(device),
        up=torch.from_numpy(up).float().to(device),
    )


def _draw(views: Views, starts: np.ndarray, rng: np.random.Generator) -> tuple[int, list[int]]:
    for _ in range(DRAWS):
        clip = int(rng.choice(len(starts), p=starts / starts.sum()))
        first = int(rng.integers(starts[clip]))
        frames = [first, first + views.stride, first + 2 * views.stride]
        gaps = np.diff(np.asarray(views.times(clip))[frames])
        if np.ptp(gaps) <= UNEVEN * gaps.max():
            break
    return clip, frames[::-1] if rng.random() < 0.5 else frames
