"""Masks from a rough silhouette: is each pixel likelier as a colour of the object, or as what lies behind it?"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Bool, Float, Float32, UInt8
from scipy import ndimage

from whatwhere.recognition.capture.shots import Shot, neighbours
from whatwhere.recognition.capture.stereo import noise_level
from whatwhere.recognition.capture.support import Plane

BINS = (64, 64, 64)  # Of luma and the two chromas.
BIN_BLUR = (1.2, 0.7, 0.7)
ANY_COLOUR = 0.01  # The share of each histogram that is spread over all colours.
# The background may also appear this dark, for one pixel in so many.
SHADOWS, SHADOW_RARITY = (0.9, 0.8, 0.72, 0.65), 12
FAR = 0.25  # Share of the image from the silhouette, beyond which none of the object is expected.
DARKEST, LOCAL_EXCESS = 0.3, 30.0  # The deepest shadow, and how much commoner a background colour may be near by.
WITNESS_ANGLES = (0.15, 0.4, 0.8)  # Radians to the views that say what the support looks like.
NOT_SUPPORT = 0.1  # The least doubt that the background is the support.
TRUST_PER_WITNESS = 1.5
NEW_COLOUR = 0.3  # The chance that a part of the object has a colour that so far counts as background.
LEAST_SPREAD, CONTRAST_SPREAD = 1.5, 0.12  # Of a colour about its prediction: grey levels, and share of the contrast.
STRONGEST = 4.0  # Log odds of one pixel.
INERTIA, INERTIA_REACH = 1.5, 0.03  # Log odds for the rough silhouette, reached at this share of its size.
STANDING_OUT = 1.2  # Log odds of a colour that belongs to the object, and not just to its neighbourhood.
GROWTH_INERTIA = 0.3  # The share of that against parts outside it, which the other views will check anyway.
CLEAR_EDGE = 15.0  # Grey levels between the two sides of an outline, for it to be moved to their middle.
SQUARE = np.ones((3, 3), np.uint8)


class Separator:
    """What does not change while masks are refined: the pixels' colours, and how well the support predicts them."""

    def __init__(self, shots: Sequence[Shot], centre: Float[np.ndarray, "3"], support: Plane | None) -> None:
        self._shots, self._support = shots, support
        self._bins = [_bins(shot.image) for shot in shots]
        self._witnesses: list[list[tuple[int, np.ndarray]]] = [[] for _ in shots]
        if support is None:
            return
        spread = max(1.3 * noise_level(shots), LEAST_SPREAD)
        above = [support.heights(shot.position) > 0 for shot in shots]
        for n, shot in enumerate(shots):
            for m, _ in neighbours(shots, centre, n, WITNESS_ANGLES):
                if above[n] and above[m]:
                    predicted = support.warp(shots[m].image, shots[m], shot, cv2.BORDER_REPLICATE)
                    self._witnesses[n].append((m, np.sqrt(_density(shot.image, predicted, spread))))

    def masks(self, silhouettes: Sequence[Bool[np.ndarray, "h w"]], *, loose: bool = False) -> list[Shot]:
        """The shots with masks. These may take in other things that are not background.

        `loose` silhouettes only hold the object somewhere, among much background.
        """
        depths = [_signed_distance(silhouette) for silhouette in silhouettes]
        of_object, of_background, trusted = self._colours(depths)
        # A view testifies about the support only where it does not show the object.
        clear = [(depth < -1) * trusted[bins] for bins, depth in zip(self._bins, depths, strict=True)]
        shots = []
        for n, (shot, bins, depth) in enumerate(zip(self._shots, self._bins, depths, strict=True)):
            in_front, behind = of_object[bins], of_background[bins]
            if self._witnesses[n]:
                predicted, trust = self._predicted(n, clear)
                # Where the support explains the surroundings, what it does not explain is object, whatever its colour.
                tested = trust * (depth < -1)
                explained = _local_mean(tested * predicted / (predicted + NOT_SUPPORT**2 * behind), tested) * trust
                in_front = in_front + NEW_COLOUR * explained * behind
                behind = explained * predicted + np.maximum(1 - explained, NOT_SUPPORT) ** 2 * behind
            odds = cv2.GaussianBlur(np.log(in_front / behind).clip(-STRONGEST, STRONGEST), (0, 0), 1.0)
            inertia = INERTIA * np.clip(depth / (INERTIA_REACH * max(depth.shape)), -GROWTH_INERTIA, 1)
            shots.append(replace(shot, mask=odds > STANDING_OUT if loose else odds + inertia > 0))
        return shots

    def _colours(self, depths: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each bin: its density on the object and off it, and how surely it is background outside a silhouette."""
        inner, outer, far = [], [], []
        for shot, depth in zip(self._shots, depths, strict=True):
            band = INERTIA_REACH * max(depth.shape) / 2
            inner.append(shot.image[depth > min(band, depth.max() / 6)])
            outer.append(shot.image[::2, ::2][depth[::2, ::2] < -band])
            far.append(shot.image[::5, ::5][depth[::5, ::5] < max(-FAR * max(depth.shape), 0.7 * depth.min())])
        lit, distant = np.concatenate(outer), np.concatenate(far)
        shaded = [(lit[::SHADOW_RARITY] * dimming).astype(np.uint8) for dimming in SHADOWS]
        of_object, outside = _histogram(np.concatenate(inner)), _histogram(np.concatenate([lit, *shaded]))
        # A part that the silhouette misses would vouch for itself as background. It differs from a shadow in that
        # its colour is found nowhere farther off, in any light.
        dimmed = distant * np.random.default_rng(0).uniform(DARKEST, 1.1, (len(distant), 1))
        of_background = np.minimum(outside, LOCAL_EXCESS * _histogram(dimmed.clip(0, 255).astype(np.uint8)))
        return of_object, of_background, of_background / (outside + of_object / 3)

    def _predicted(self, n: int, clear: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The density of each pixel's colour if it shows the support, and how far that is known, from 0 to 1."""
        assert self._support is not None
        total, weight = np.zeros_like(clear[n]), np.full_like(clear[n], 1e-6)
        for m, root in self._witnesses[n]:
            trust = self._support.warp(clear[m], self._shots[m], self._shots[n])
            total += trust * root
            weight += trust
        # A mean of roots, since true support matches most witnesses and a plain object matches a few.
        return (total / weight) ** 2, 1 - np.exp(-TRUST_PER_WITNESS * weight)


def tidy(shot: Shot, silhouette: Bool[np.ndarray, "h w"]) -> Shot:
    """Drop from the mask what the silhouette does not bear out, fill its pinholes, and sharpen its outline."""
    mask = shot.silhouette & (cv2.dilate(silhouette.astype(np.uint8), SQUARE, iterations=2) > 0)
    count, holes = cv2.connectedComponents((~mask).astype(np.uint8), connectivity=4)
    mask |= (np.bincount(holes[~silhouette], minlength=count) == 0)[holes]
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    mask &= (stats[:, cv2.CC_STAT_AREA] > 0.01 * mask.sum())[pieces]
    # A pixel of mixed colour is unlike the background, so it has counted as object however little of it is.
    inner, outer = cv2.erode(mask.astype(np.uint8), SQUARE), (~mask).astype(np.uint8)
    rim = mask & (inner == 0)
    sums = [
        cv2.blur(np.dstack([shot.image * side[..., None], side]).astype(np.float32), (3, 3))[rim]
        for side in (inner, outer)
    ]
    own, other = (total[:, :3] / np.maximum(total[:, 3:], 1e-6) for total in sums)
    clear = (sums[0][:, 3] > 0) & (sums[1][:, 3] > 0) & (np.linalg.norm(own - other, axis=1) > CLEAR_EDGE)
    mask[rim] = ~clear | (((shot.image[rim] - (own + other) / 2) * (own - other)).sum(axis=1) > 0)
    return replace(shot, mask=mask)


def _local_mean(weighted: np.ndarray, weights: np.ndarray) -> Float32[np.ndarray, "h w"]:
    side = max(weights.shape) // 5 + 1
    return cv2.blur(weighted, (side, side)) / (cv2.blur(weights, (side, side)) + 1e-3)


def _signed_distance(mask: Bool[np.ndarray, "h w"]) -> Float32[np.ndarray, "h w"]:
    inside, outside = (cv2.distanceTransform(m.astype(np.uint8), cv2.DIST_L2, 3) for m in (mask, ~mask))
    return (inside - outside).clip(-max(mask.shape), max(mask.shape))


def _bins(image: np.ndarray) -> np.ndarray:
    luma, red, blue = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb).astype(np.uint8) // 4)
    return (luma.astype(np.int32) * BINS[1] + red) * BINS[2] + blue


def _histogram(colours: UInt8[np.ndarray, "n 3"]) -> Float32[np.ndarray, " bins"]:
    """The density of each bin's colours, per cubic grey level of RGB."""
    counts = np.bincount(_bins(colours[None])[0] if len(colours) else np.zeros(0, int), minlength=np.prod(BINS))
    smooth = ndimage.gaussian_filter(counts.reshape(BINS).astype(np.float32), BIN_BLUR).ravel()
    bin_volume = 256**3 / len(smooth) / 0.236  # The determinant of the map from RGB to luma and chromas.
    return ((1 - ANY_COLOUR) * smooth / max(smooth.sum(), 1) / bin_volume + ANY_COLOUR / 256**3).astype(np.float32)


def _density(image: np.ndarray, predicted: np.ndarray, spread: float) -> Float32[np.ndarray, "h w"]:
    """How likely each colour is, given its prediction. Errors in brightness are larger than errors in hue."""
    here, there = (cv2.cvtColor(each, cv2.COLOR_RGB2YCrCb) for each in (image, predicted))
    spreads = cv2.morphologyEx(there, cv2.MORPH_GRADIENT, SQUARE) * np.float32(CONTRAST_SPREAD) + np.float32(
        0.7 * spread
    )
    misses = cv2.transform(cv2.absdiff(here, there) / spreads, np.ones((1, 3)))
    return 0.236 / 8 * np.exp(-misses) / (spreads[..., 0] * spreads[..., 1] * spreads[..., 2])
