"""Depth of the still world, and how much error it leaves in this frame."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Float32

from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.window import Window
from whatwhere.geometry.sweep import best_planes, lowest_planes

FINE_OFFSETS = np.linspace(-0.21, 0.21, 8, dtype=np.float32)  # In log depth, around the coarse surface.
FINE_PATCH = (7, 7)
CLEAR_VALLEY = 0.06  # Error by which a depth beats those 20 % away when it is fully trusted.
PRIOR_WIDTH = 0.3  # Log depth from the network's answer at which the prior stops growing.
RAW_TOLERANCE = 64.0  # Grey levels; so wide that errors measure the colour difference itself.


@dataclass(frozen=True)
class StillWorld:
    depth: Float32[np.ndarray, "h w"]
    confidence: Float32[np.ndarray, "h w"]
    """From 0, where other depths do as well, to 1."""


def sweep_still_world(
    window: Window, near: float, far: float, settings: SearchSettings, prior: np.ndarray | None = None
) -> StillWorld:
    """Sweep planes from `near` to `far`, then sweep finely along the surface found, which follows its slant."""
    projections = window.projections()
    # Even steps in inverse depth would leave far walls one or two planes; even ratios would skip pixels nearby.
    roots = np.linspace(far**-0.5, near**-0.5, settings.planes, dtype=np.float32)
    few = np.s_[::2, ::2]  # The fine sweep has every pixel.
    errors = window.errors(projections, window.pixels[few], roots**-2, worse_side=settings.worse_side)
    if prior is not None:
        disagreement = np.abs(np.log(prior[few])[..., None] + 2 * np.log(roots))
        errors += np.minimum(disagreement, PRIOR_WIDTH, out=disagreement) * (settings.depth_prior / PRIOR_WIDTH)
    planes = best_planes(errors, settings.plane_step, settings.plane_jump)
    planes = cv2.resize(planes, window.image.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    planes = cv2.bilateralFilter(cv2.medianBlur(planes, 5), 7, 1.5, 3)
    return refine_still_world(window, (roots[0] + planes * (roots[1] - roots[0])) ** -2, settings.worse_side)


def refine_still_world(window: Window, depth: Float32[np.ndarray, "h w"], worse_side: float) -> StillWorld:
    """Move a roughly right surface to where its patches match best, as far as the match is clear."""
    depths = depth[..., None] * np.exp(FINE_OFFSETS)
    errors = cv2.blur(window.errors(window.projections(), window.pixels, depths, worse_side=worse_side), FINE_PATCH)
    planes = lowest_planes(errors.reshape(-1, len(FINE_OFFSETS))).reshape(depth.shape)
    lowest = np.take_along_axis(errors, planes.round().astype(np.intp)[..., None], axis=-1)[..., 0]
    valley = np.minimum(errors[..., 0], errors[..., -1]) - lowest
    confidence = np.clip(valley / CLEAR_VALLEY, 0, 1) * np.clip(2 - 4 * lowest, 0, 1)
    rise = np.maximum(errors[..., 0], errors[..., -1]) - lowest
    offset = (FINE_OFFSETS[0] + planes * (FINE_OFFSETS[1] - FINE_OFFSETS[0])) * np.clip(3 * rise / CLEAR_VALLEY, 0, 1)
    return StillWorld(depth * np.exp(offset), confidence)


def calibrate(window: Window, depth: Float32[np.ndarray, "h w"], settings: SearchSettings) -> Window:
    """Set the tolerance from what the still world leaves: noise in plain places, blur and pose error at edges."""
    raw = replace(window, tolerance=np.full_like(window.tolerance, RAW_TOLERANCE))
    left = RAW_TOLERANCE * raw.errors(
        window.projections(), window.pixels[::2, ::2], depth[::2, ::2, None], worse_side=0.0
    )
    order = np.argsort(window.contrast[::2, ::2], axis=None)
    left, contrast = left.ravel()[order], window.contrast[::2, ::2].ravel()[order]
    third = len(order) // 3
    plain, busy = np.median(left[:third]), np.median(left[-third:])
    slope = max(busy - plain, 0) / max(contrast[-third // 2] - contrast[third // 2], 1)
    noise = max(plain - slope * contrast[third // 2], 0)
    base = max(settings.noise_tolerance * noise, settings.least_tolerance)
    return replace(window, tolerance=(base + settings.contrast_tolerance * slope * window.contrast).astype(np.float32))
