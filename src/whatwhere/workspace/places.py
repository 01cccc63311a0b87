"""Where an unknown object is, and what shape: from the rays and the outlines of its glimpses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float
from scipy import ndimage

from whatwhere.recognition.belief import Pose
from whatwhere.recognition.capture.support import Plane
from whatwhere.recognition.capture.volume import Volume
from whatwhere.workspace.glimpses import Glimpse
from whatwhere.workspace.scene_map import Cloud

RADIUS = 0.68  # Of an object, over half the side of its fixation.
WHOLE = 0.65  # The quantile of its glimpses' sizes that is taken for it, since many show only a part.
AIM = 0.25  # Radii by which a gaze misses the centre.
HEIGHT, HEIGHT_DOUBT = 0.7, 0.45  # Of the centre over the support, in radii.
DEPTH_DOUBT, RANGE_DOUBT = 0.3, 1.0  # As shares of discovery's depth, and of the usual range if there is none.
CELLS, REACH = 20, 1.9  # Along each side of the hull's grid, and half that side in radii.
LOCATED_BY, CARVED_BY = 12, 10  # Glimpses. The latest place it, since the first may have shown only a part.
UNLIKE_SIDE = 0.7  # Radians.
ALIKE = 0.15  # One less the cosine between two gazes.
INSIDE = 0.72  # Share of the outlines that must hold a point.


@dataclass(frozen=True, eq=False)
class Place:
    """A ball."""

    centre: Float[np.ndarray, "3"]
    radius: float
    covariance: Float[np.ndarray, "3 3"]
    """Of the centre."""

    def growth(self, glimpse: Glimpse) -> float:
        """The log of a glimpse's size over the ball's."""
        distance = np.linalg.norm(self.centre - glimpse.eye)
        return float(np.log(RADIUS * distance * glimpse.look.target.fixation.spread / self.radius))

    def misfit(self, glimpse: Glimpse) -> float:
        """The squared deviations by which a glimpse's direction and size are off."""
        gaze, offset = glimpse.look.gaze, self.centre - glimpse.eye
        distance = float(offset @ gaze)
        if distance <= 0:
            return np.inf
        across = np.eye(3) - np.outer(gaze, gaze)
        spread = across @ self.covariance @ across + (2 * AIM * self.radius) ** 2 * np.eye(3)
        doubt = 0.4**2 + np.trace(self.covariance) / distance**2
        return float(across @ offset @ np.linalg.solve(spread, across @ offset) + self.growth(glimpse) ** 2 / doubt)


def triangulate(glimpses: Sequence[Glimpse], plane: Plane | None, usual_range: float) -> Place:
    """Where the gazes meet. Discovery's depth and the support settle what they leave open."""
    glimpses = glimpses[-LOCATED_BY:]
    eyes, gazes = np.array([each.eye for each in glimpses]), np.array([each.look.gaze for each in glimpses])
    spreads = RADIUS * np.array([each.look.target.fixation.spread for each in glimpses])
    depths = np.array([each.distance or np.inf for each in glimpses])
    plausible = np.abs(np.log(depths / usual_range)) < 1.5  # The model may know another scene, or another unit.
    guessed = np.where(plausible, depths, usual_range)
    doubts = guessed * np.where(plausible, DEPTH_DOUBT, RANGE_DOUBT) * len(glimpses)
    along = gazes[:, :, None] * gazes[:, None]
    ranges, trust = guessed, np.array([0.3 if each.look.target.cut_off else 1.0 for each in glimpses])
    weights = trust
    for _ in range(4):
        radius = float(np.quantile(ranges * spreads, WHOLE))
        precisions = (np.eye(3) - along) * (weights / (AIM * radius) ** 2)[:, None, None]
        precisions += along / np.square(doubts)[:, None, None]
        precision, pull = precisions.sum(axis=0), np.einsum("nij,nj->i", precisions, eyes + guessed[:, None] * gazes)
        if plane is not None:
            stiffness = plane.normal / (HEIGHT_DOUBT * radius) ** 2
            precision += np.outer(stiffness, plane.normal)
            pull += stiffness * (plane.level + HEIGHT * radius)
        centre = np.linalg.solve(precision, pull)
        ranges = np.maximum(((centre - eyes) * gazes).sum(axis=1), 0.1 * usual_range)
        misses = np.linalg.norm(centre - eyes - ranges[:, None] * gazes, axis=1) / (2 * AIM * radius)
        weights = trust / (1 + misses**2) * np.minimum(ranges * spreads / radius, 1) ** 4
    return Place(centre, float(np.quantile(ranges * spreads, WHOLE)), np.linalg.inv(precision))


def thickness(glimpse: Glimpse, earlier: Sequence[Glimpse], plane: Plane) -> float | None:
    """The height at which its gaze meets those from unlike sides, over half its outline's width.

    About 1 for anything round or upright, and 0 for a mark on the support. None without such sides.
    """
    gaze = glimpse.look.gaze
    unlike = [each for each in earlier if each.look.gaze @ gaze < np.cos(UNLIKE_SIDE) and not each.look.target.cut_off]
    gazes, eyes = (
        np.array([each.look.gaze for each in (glimpse, *unlike)]),
        np.array([each.eye for each in (glimpse, *unlike)]),
    )
    if not unlike or glimpse.look.target.cut_off or (gazes @ plane.normal).max() > -0.05:
        return None
    slopes = gazes / -(gazes @ plane.normal)[:, None]
    hits = eyes + plane.heights(eyes)[:, None] * slopes
    heights = np.vecdot(hits[1:] - hits[0], slopes[1:] - slopes[0]) / np.square(slopes[1:] - slopes[0]).sum(axis=1)
    half_width = 2 * np.sqrt(np.linalg.eigvalsh(np.cov(np.argwhere(glimpse.mask).T))[0] + 0.25) / glimpse.key.camera.fx
    return float(np.median(heights) / (half_width * np.linalg.norm(hits[0] - eyes[0])))


@dataclass(frozen=True, eq=False)
class Hull:
    """What most outlines hold, above the support."""

    T_world_grid: Pose
    """Its z is the support's normal."""
    volume: Volume
    last: Glimpse

    @classmethod
    def of(
        cls, glimpses: Sequence[Glimpse], place: Place, plane: Plane | None, T_world_grid: Pose | None = None
    ) -> "Hull":
        T = np.eye(4)
        up = -glimpses[0].key.T_world_camera[:3, 1] if plane is None else plane.normal
        across = np.linalg.svd(up[None])[2][1]
        T[:3, :3], T[:3, 3] = np.column_stack([across, np.cross(up, across), up]), place.centre
        T = T if T_world_grid is None else T_world_grid
        grid = Volume.between(np.full(3, -REACH * place.radius), np.full(3, REACH * place.radius), CELLS**3)
        local = grid.places(grid.values > 0)
        points = local @ T[:3, :3].T + T[:3, 3]
        votes, voters = np.zeros((2, len(points)))
        # An outline that holds only a part would cut the rest away, so the larger ones are preferred.
        chosen = sorted(glimpses, key=lambda each: place.misfit(each) - 4 * min(place.growth(each), 0.2))
        chosen = chosen[: min(max(round(0.75 * len(chosen)), 3), CARVED_BY)]
        gazes = np.array([each.look.gaze for each in chosen])
        weights = 1 / np.exp((np.abs(gazes @ gazes.T) - 1) / ALIKE).sum(axis=1)  # Like and opposite views share a vote.
        for glimpse, weight in zip(chosen, weights, strict=True):
            pixels = glimpse.key.project(points)[0]
            seen = glimpse.key.sees(pixels)
            columns, rows = pixels[seen].astype(int).T
            votes[seen] += weight * glimpse.mask[rows, columns]
            voters += weight * seen
        # One or two outlines leave a long cone, of which the ball keeps the middle.
        reach = place.radius * min(0.7 + 0.25 * len(chosen), REACH)
        solid = (votes > INSIDE * voters) & (np.linalg.norm(local, axis=1) < reach)
        solid &= plane is None or plane.heights(points) > 0
        if solid.sum() < CELLS:
            solid = np.linalg.norm(local, axis=1) < place.radius / 2
        return cls(T, grid.holding(np.where(solid, 1, -1).reshape(grid.values.shape)), chosen[0])

    @cached_property
    def box(self) -> tuple[Pose, Float[np.ndarray, "3"]]:
        """`T_world_box` and its sides. It stands on the support, with x along the hull's length."""
        points, turn = self.volume.places(self.volume.values > 0), np.eye(4)
        _, sides, degrees = cv2.minAreaRect((points[:, :2] / self.volume.step).astype(np.float32))
        heading = np.radians(degrees + 90 * (sides[1] > sides[0]))
        cos, sin = np.cos(heading), np.sin(heading)
        turn[:2, :2] = (cos, -sin), (sin, cos)
        low, high = np.quantile(points @ turn[:3, :3], [0.005, 0.995], axis=0)
        turn[:3, 3] = turn[:3, :3] @ (low + high) / 2
        return self.T_world_grid @ turn, high - low + self.volume.step

    @cached_property
    def cloud(self) -> Cloud:
        solid = self.volume.values > 0
        points = self.volume.places(solid & ~ndimage.binary_erosion(solid))
        points = points @ self.T_world_grid[:3, :3].T + self.T_world_grid[:3, 3]
        image = np.where(self.last.mask[..., None], self.last.key.image, self.last.colour.astype(np.uint8))
        columns, rows = self.last.key.project(points)[0].clip(0, np.array(image.shape[1::-1]) - 1).astype(int).T
        return Cloud(points, image[rows, columns])
