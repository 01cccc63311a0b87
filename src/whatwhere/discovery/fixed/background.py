"""The background of a fixed camera: each pixel's median colour over time, and any support that moves."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float32, UInt8

from whatwhere.discovery.fixed.support import Image, Support, find_support
from whatwhere.geometry.sweep import DARKEST_SHADOW

Spans = UInt8[np.ndarray, "spans length h w 3"]

SAMPLED = 4  # Frames of each span from which the medians are taken.
LEAST_TOLERANCE = 9.0  # Grey levels, as a mean over the colours.
NOISE_TOLERANCE = 3.0  # Times what a place usually differs by, as leaves, water and shaken edges do.
NOISE_REACH = 1.5  # Pixels over which that is smoothed.
SHADOW_TOLERANCE = 0.6  # A shadow's colour must match more closely, since dimming explains much by chance.
RESTLESS, TEXTURED = 0.12, 0.3  # Shares of the time in which a place has changed: it may be a support, or surely is.
CLIPPED = 250
MEAN = np.full((1, 3), 1 / 3)


@dataclass(frozen=True, eq=False)
class Change:
    """How a frame departs from the background, in tolerances."""

    lit: Float32[np.ndarray, "h w"]
    shaded: Float32[np.ndarray, "h w"]
    """If shadows are allowed for."""


@dataclass(frozen=True, eq=False)
class Background:
    median: Image
    tolerance: Float32[np.ndarray, "h w"]
    steady: Bool[np.ndarray, "h w"]
    """Where the median is a colour that the pixel mostly has. Exposure is measured there."""
    support: Support | None

    @classmethod
    def of(cls, spans: Spans) -> "Background":
        """From runs of frames at different times."""
        some = [_softened(image) for span in spans for image in span[:: max(len(span) // SAMPLED, 1)]]
        median, everywhere = _median(some), np.ones(spans.shape[2:4], bool)
        some = [_exposed(image, 1 / gain(image, median, everywhere)) for image in some]
        median = _median(some)
        differences = [cv2.transform(cv2.absdiff(image, median), MEAN) for image in some]
        changing = np.asarray((np.stack(differences) > LEAST_TOLERANCE).mean(axis=0), np.float32)
        region = cv2.medianBlur((cv2.blur(changing, (5, 5)) > RESTLESS).view(np.uint8), 9) > 0
        textured = bool(region.any() and np.median(changing[region]) > TEXTURED)
        support = find_support(spans, region, textured=textured)
        usual = _median(differences).astype(np.float32)
        tolerance = NOISE_TOLERANCE * np.maximum(cv2.GaussianBlur(usual, (0, 0), NOISE_REACH), 0.8 * usual)
        tolerance = np.maximum(tolerance, np.float32(LEAST_TOLERANCE))
        if support is not None:
            tolerance[region] = LEAST_TOLERANCE
        return cls(median, tolerance, changing < TEXTURED, support)

    def change(self, image: Image) -> Change:
        soft = _softened(image)
        gains = gain(soft, self.median, self.steady)
        now, usual = soft.astype(np.float32), _exposed(self.median, gains).astype(np.float32)
        dimming = (cv2.transform(now, MEAN) / (cv2.transform(usual, MEAN) + 0.1)).clip(DARKEST_SHADOW, 1)
        lit, shaded = (cv2.transform(cv2.absdiff(now, each), MEAN) for each in (usual, usual * dimming[..., None]))
        changes = [lit / self.tolerance, shaded / (SHADOW_TOLERANCE * self.tolerance)]
        if self.support is not None:
            for change, strangeness in zip(changes, self.support.strangeness(_exposed(image, 1 / gains)), strict=True):
                on_support = np.where(self.steady, np.minimum(change, strangeness), strangeness)
                np.copyto(change, on_support, where=self.support.region)
        return Change(*changes)


def gain(image: Image, reference: Image, where: Bool[np.ndarray, "h w"]) -> Float32[np.ndarray, "3"]:
    """By how much each colour of an image is brighter than in another that shows mostly the same there."""
    own, other = (each[2::5, 2::5][where[2::5, 2::5]] + np.float32(1) for each in (image, reference))
    usable = np.maximum(own, other).max(axis=1) < CLIPPED
    return np.median(own[usable] / other[usable], axis=0) if usable.any() else np.ones(3, np.float32)


def _median(images: list[np.ndarray]) -> np.ndarray:
    """NumPy sorts short rows of 16-bit numbers far more quickly than it takes their median."""
    return np.sort(np.stack(images, axis=-1, dtype=np.int16))[..., len(images) // 2].astype(np.uint8)


def _softened(image: Image) -> Image:
    return cv2.GaussianBlur(image, (3, 3), 0.6)


def _exposed(image: Image, gains: np.ndarray) -> Image:
    return cv2.transform(image, np.diag(gains))
