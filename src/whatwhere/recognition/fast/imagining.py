"""Small views of what hypotheses imagine, for telling them apart."""

import math

import numpy as np
from jaxtyping import Float

from whatwhere.geometry.viewpoints import look_at, sphere_directions
from whatwhere.recognition.fast.hypotheses import Hypothesis
from whatwhere.recognition.fast.splatting import COLOUR, COVERAGE
from whatwhere.recognition.fixation import Fixation

IMAGINED = 24  # Pixels a side.
IMAGINED_RADII = 6.0
TWIN_ERROR = 0.045  # Poses whose views never differ by more are one symmetric pose.
TWIN_VIEWS = look_at(sphere_directions(6), np.zeros(3))


def imagined(hypothesis: Hypothesis, views: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "n s s 4"]:
    """Coverage and colour, for cameras turned as these are. Each object is centred and fills its image."""
    surface = hypothesis.column.surface
    camera = Fixation(np.eye(3), 1 / math.sqrt(IMAGINED_RADII**2 - 1)).camera(IMAGINED)
    poses = np.tile(np.eye(4), (len(views), 1, 1))
    poses[:, :3, :3], poses[:, 2, 3] = (
        views[:, :3, :3].mT @ hypothesis.T_world_surface[:3, :3],
        IMAGINED_RADII * surface.radius,
    )
    images = np.array([surface.drawn(T, camera)[..., : COLOUR + 3] for T in poses])
    images[..., COLOUR:] *= images[..., COVERAGE, None]
    return images


def difference(a: Float[np.ndarray, "*batch s s 4"], b: Float[np.ndarray, "*batch s s 4"]) -> np.ndarray:
    """The root mean square over the objects' pixels."""
    area = (a[..., COVERAGE] + b[..., COVERAGE]).sum(axis=(-2, -1)) / 2 + 1
    return np.sqrt(np.square(a - b).sum(axis=(-3, -2, -1)) / (4 * area))


def are_twins(a: Hypothesis, b: Hypothesis) -> bool:
    """Whether they are one object at poses that look alike from every side."""
    return a.name == b.name and difference(imagined(a, TWIN_VIEWS), imagined(b, TWIN_VIEWS)).max() < TWIN_ERROR
