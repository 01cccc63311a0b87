"""A moving support, such as a conveyor belt or a turntable, and which colours are its own.

Parts move with their belt, so motion does not tell them from it. Height does: the belt is a plane, and what stands on
it shows parallax as it passes. Where nothing shows any, the belt's colours are those that are found all over it.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float, Float32, Integer, UInt8
from scipy import ndimage

from whatwhere.geometry.sweep import DARKEST_SHADOW

Image = UInt8[np.ndarray, "h w 3"]
Palette = Float32[np.ndarray, "bins bins bins"]

BINS = 32  # Of each of red, green and blue.
LEAST_REGION = 0.04  # Of the frame.
CORNERS, FEWEST_CORNERS = 200, 16
STILL_FOLLOWED = 0.5  # Share of the corners that must be left for a run to be followed further.
ON_PLANE, LEAST_TRAVEL = 1.0, 4.0  # Pixels.
PLANE_SHARE = 0.45  # Of the moving corners, that one plane's motion must carry.
MISMATCH = 10  # Grey levels beyond the colours within a pixel of where the plane's motion leads.
CLEAR_PARALLAX = 0.12  # Share of mismatches among the pixels of the highest parts' colours.
PARTS_SHARE = 0.025  # Of the support, the least that parts cover.
RAISED = 0.3  # Of that share of mismatches, from which a colour is a part's.
DOUBT = 1.0  # Pixels' worth of belief that a colour is a part's, before any is seen.
WINDOWS = (20, 45, 100)  # Into how many squares the support is cut to see what is everywhere, until something is not.
ABSENT = 0.2  # Share of the squares that a colour of the support may be missing from.
STRANGEST = 2.4  # Little over 2, so that a blurred edge crosses 1 about where it lies.


@dataclass(frozen=True, eq=False)
class Support:
    region: Bool[np.ndarray, "h w"]
    lit: Palette
    """How unlike the support each colour is. Above 1 it is a part's."""
    shaded: Palette
    """If shadows are allowed for."""

    def strangeness(self, image: Image) -> list[Float32[np.ndarray, "h w"]]:
        """Lit and shaded, at each pixel."""
        bins = _bins(image)
        return [cv2.GaussianBlur(palette.ravel()[bins], (5, 5), 1.0) for palette in (self.lit, self.shaded)]


def find_support(
    spans: UInt8[np.ndarray, "spans length h w 3"], region: Bool[np.ndarray, "h w"], *, textured: bool
) -> Support | None:
    """None unless one plane's motion explains most of what moves in `region`, in most runs of frames.

    Only a `textured` support shows its own plane. On a plain one, that would be the plane of the parts' tops.
    """
    if region.mean() < LEAST_REGION:
        return None
    motions = [(span, found) for span in spans if (found := _plane_motion(span, region))]
    if len(motions) <= len(spans) / 2:
        return None
    seen, missed = np.zeros((2, BINS, BINS, BINS))
    for span, (last, homography) in motions:
        for image, other, warp in ((span[0], span[last], homography), (span[last], span[0], np.linalg.inv(homography))):
            compared, mismatched = _mismatches(image, other, warp, region)
            seen += _histogram(_bins(image)[compared])
            missed += _histogram(_bins(image)[compared & mismatched])
    lit = _scattered(spans[:, :: max(spans.shape[1] // 2, 1)].reshape(-1, *spans.shape[2:]), region)
    if textured and (raised := _raised(seen, missed)) is not None:
        lit = raised * (1 + lit.clip(max=STRANGEST) / 2)  # The middle of a plain part shows little parallax.
    lit = lit.clip(max=STRANGEST).astype(np.float32)
    middles = np.indices(lit.shape) + 0.5
    dimmed = [
        ndimage.map_coordinates(lit, middles / dimming - 0.5, order=1, cval=STRANGEST)
        for dimming in np.linspace(DARKEST_SHADOW, 1, 6)
    ]
    return Support(region, lit, np.min(dimmed, axis=0))


def _plane_motion(span: np.ndarray, region: np.ndarray) -> tuple[int, Float[np.ndarray, "3 3"]] | None:
    """How many frames corners can be followed for, and the homography that takes most of them there."""
    before = cv2.cvtColor(span[0], cv2.COLOR_RGB2GRAY)
    starts = cv2.goodFeaturesToTrack(before, CORNERS, 0.01, 5, mask=region.view(np.uint8))
    if starts is None:
        return None
    places, followed, last = starts, np.ones(len(starts), bool), 0
    for image in span[1:]:
        now = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(before, now, places, places.copy(), winSize=(11, 11), maxLevel=2)
        inside = ((moved[:, 0] > 4) & (moved[:, 0] < np.array(now.shape[::-1]) - 5)).all(axis=1)
        if (still := followed & inside & (found[:, 0] > 0)).mean() < STILL_FOLLOWED:
            break
        before, places, followed, last = now, moved, still, last + 1
    followed &= np.linalg.norm(places - starts, axis=-1)[:, 0] > LEAST_TRAVEL
    if followed.sum() < FEWEST_CORNERS:
        return None
    homography, carried = cv2.findHomography(starts[followed], places[followed], cv2.RANSAC, ON_PLANE)
    return (last, homography) if homography is not None and carried.mean() >= PLANE_SHARE else None


def _mismatches(
    image: Image, other: Image, homography: np.ndarray, region: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which pixels stay on the support, and which of those the plane's motion does not lead to their own colour."""
    size, flags, near = region.shape[::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, np.ones((3, 3), np.uint8)
    inner = cv2.erode(region.view(np.uint8), near, iterations=2, borderValue=(0,))
    there = cv2.warpPerspective(other, homography, size, flags=flags)
    beyond = cv2.max(cv2.subtract(image, cv2.dilate(there, near)), cv2.subtract(cv2.erode(there, near), image))
    stays = cv2.min(inner, cv2.warpPerspective(inner, homography, size, flags=flags))
    return stays > 0, beyond.max(axis=-1) > MISMATCH


def _raised(seen: np.ndarray, missed: np.ndarray) -> np.ndarray | None:
    """Each colour's parallax, or None if the highest colours show hardly more than the rest."""
    seen, missed = (ndimage.gaussian_filter(counts, 0.6) for counts in (seen, missed))
    rates = missed / (seen + DOUBT)
    usual, high = np.quantile(rates, [0.5, 1 - PARTS_SHARE], weights=seen + 1e-9, method="inverted_cdf")
    if high < max(CLEAR_PARALLAX, 2 * usual / RAISED):
        return None
    return np.asarray((missed + DOUBT * high) / (seen + DOUBT) / (RAISED * high))


def _scattered(images: np.ndarray, region: np.ndarray) -> np.ndarray:
    """From how much of the support each colour is absent."""
    bins = [_bins(image) for image in images]
    seen = sum(_histogram(each[region]) for each in bins)
    for count in WINDOWS:
        side = int(np.sqrt(region.sum() / count))
        corners = np.argwhere(cv2.blur(region.astype(np.float32), (side, side), anchor=(0, 0))[:-side, :-side] > 0.8)
        if not len(corners):
            continue
        rng, present = np.random.default_rng(0), np.zeros((BINS, BINS, BINS))
        for n, (top, left) in enumerate(squares := corners[rng.integers(len(corners), size=8 * len(bins))]):
            square = np.s_[top : top + side, left : left + side]
            present += ndimage.maximum_filter(_histogram(bins[n % len(bins)][square][region[square]]) > 0, 3)
        strangeness = (1 - present / len(squares)) / ABSENT
        if np.average(strangeness > 1, weights=seen) >= PARTS_SHARE:
            return strangeness
    return np.where(ndimage.maximum_filter(np.asarray(seen) > 0, 3), 0.0, STRANGEST)


def _bins(image: Image) -> Integer[np.ndarray, "h w"]:
    red, green, blue = np.moveaxis(image // (256 // BINS), -1, 0).astype(np.int32)
    return np.asarray((red * BINS + green) * BINS + blue)


def _histogram(bins: np.ndarray) -> np.ndarray:
    return np.bincount(bins, minlength=BINS**3).reshape(BINS, BINS, BINS)
