"""Undoing a camera's automatic exposure and white balance, so that views can be compared by colour."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Float

from whatwhere.recognition.capture.shots import Shot, neighbours

ANGLES = (0.1, 0.3)  # Radians to the views that each is compared with.
MOST_POINTS, LEAST_POINTS = 800, 20
USABLE = (10, 245)  # Grey levels that are neither lost in noise nor clipped.
STEADY = 0.01  # Neighbours whose brightness differs by less than this share were exposed alike.
PULL = 0.01  # Weight of the belief that a gain is 1, against one comparison.


def even_out(
    shots: Sequence[Shot], centre: Float[np.ndarray, "3"], points: Sequence[Float[np.ndarray, "n 3"]]
) -> list[Shot]:
    """Scale each shot's colours so that its `points` of surface look the same in its neighbours."""
    blurred = [cv2.blur(shot.image, (5, 5)) for shot in shots]

    def colours(n: int, places: np.ndarray) -> np.ndarray:
        pixels = shots[n].project(places)[0]
        seen = shots[n].sees(pixels)
        x, y = (pixels * seen[:, None]).astype(int).T
        values = blurred[n][y, x].astype(np.float64)
        return np.log(np.where(seen[:, None] & (values < USABLE[1]), np.maximum(values, USABLE[0]), np.nan))

    pairs, ratios = [], []
    for n, own in enumerate(points):
        some = own[:: len(own) // MOST_POINTS + 1]
        here = colours(n, some)
        for m, _ in neighbours(shots, centre, n, ANGLES):
            differences = colours(m, some) - here
            differences = differences[np.isfinite(differences).all(axis=1)]
            if len(differences) >= LEAST_POINTS:
                pairs.append((n, m))
                ratios.append(np.median(differences, axis=0))
    if not pairs or np.quantile(np.abs(ratios), 0.8) < STEADY:
        return list(shots)
    first, second = np.eye(len(shots))[np.transpose(pairs)]
    links = first - second
    gains = np.exp(np.linalg.solve(links.T @ links + PULL * np.eye(len(shots)), links.T @ ratios))
    return [exposed(shot, gain) for shot, gain in zip(shots, gains, strict=True)]


def exposed(shot: Shot, gain: Float[np.ndarray, "3"]) -> Shot:
    """The shot with its red, green and blue multiplied."""
    return replace(shot, image=cv2.transform(shot.image, np.diag(gain)), gain=gain * shot.gain)
