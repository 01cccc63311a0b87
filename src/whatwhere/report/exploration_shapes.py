"""What every picture of an exploration needs: an upright frame, and its objects as lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree

from whatwhere.geometry.viewpoints import look_at, unit
from whatwhere.recognition.belief import Pose
from whatwhere.recordings.observation import Observation
from whatwhere.workspace.scene_map import MappedObject, Step, posed

CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
EDGES = np.array([(a, b) for a, b in combinations(CORNERS, 2) if np.count_nonzero(a != b) == 1])
LEAST_AGREEMENT = 0.1  # The length of the cameras' mean up, under which it means nothing.
NEAR = 1e-3  # Where edges that pass the camera are cut, as a share of their box's distance and size.
SPACING_SAMPLES, SPACING_NEIGHBOURS = 200, 6


@dataclass(frozen=True, eq=False)
class Stage:
    """A frame with +Z up, the objects over its origin, and the first camera looking along +Y."""

    T_world_stage: Pose
    radius: float
    """Holds the cameras and the objects, in the world's units."""

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "Stage":
        scene, poses = steps[-1].map, np.array([posed(step.observation)[1] for step in steps])
        up = -poses[:, :3, 1].mean(axis=0) if scene.support is None else scene.support.normal
        if np.linalg.norm(up) < LEAST_AGREEMENT:
            up = -poses[0, :3, 2]
        things = [box_edges(each).reshape(-1, 3) for each in scene.objects]
        if not things and len(scene.cloud.points):
            things = [np.percentile(scene.cloud.points, (10, 90), axis=0)]
        centre = np.concatenate(things or [poses[:, :3, 3]]).mean(axis=0)
        if scene.support is not None:
            centre = centre - scene.support.heights(centre) * up
        T_world_stage = look_at(np.zeros(3), unit(up), np.cross(poses[0, :3, 0], up))
        T_world_stage[:3, 3] = centre
        radius = np.linalg.norm(np.concatenate([*things, poses[:, :3, 3]]) - centre, axis=1).max()
        # A camera that only stands or turns gives no scale.
        return cls(T_world_stage, float(radius) if radius > 1e-12 * np.abs(centre).max() else 1.0)

    def points(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        """From the world to this frame, in radii."""
        return seen_from(self.T_world_stage, points) / self.radius

    def directions(self, directions: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return directions @ self.T_world_stage[:3, :3]


def seen_from(T_world_frame: Pose, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
    """World points in another frame."""
    return (points - T_world_frame[:3, 3]) @ T_world_frame[:3, :3]


def box_edges(mapped: MappedObject) -> Float[np.ndarray, "12 2 3"]:
    """The ends of its box's edges, in the world."""
    return (EDGES * mapped.size) @ mapped.T_world_box[:3, :3].T + mapped.position


def edges_in_image(
    mapped: MappedObject, observation: Observation
) -> tuple[Float[np.ndarray, "n 2 2"], Bool[np.ndarray, " n"]]:
    """The parts of its box's edges that are in front of the camera, in pixels, and which of them face it."""
    camera, T_world_camera = posed(observation)
    eye, sides = seen_from(mapped.T_world_box, T_world_camera[:3, 3]), EDGES.mean(axis=1)
    facing = (np.sign(sides) * eye > mapped.size / 2).any(axis=1)
    ends = seen_from(T_world_camera, box_edges(mapped))
    near = NEAR * (np.linalg.norm(eye) + np.linalg.norm(mapped.size))
    ahead = (ends[..., 2] > near).any(axis=1)
    ends = ends[ahead]
    along, short = ends[:, ::-1] - ends, near - ends[..., 2:]
    ends = ends + along * np.divide(short, along[..., 2:], out=np.zeros_like(short), where=short > 0)
    return ends[..., :2] / ends[..., 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy), facing[ahead]


def spacing(points: Float[np.ndarray, "n d"]) -> float:
    """The diameter at which dots on these points just hide the surface behind them. 0 for a handful."""
    if len(points) <= SPACING_NEIGHBOURS:
        return 0.0
    sample = points[spread(len(points), SPACING_SAMPLES)]
    return float(np.median(KDTree(points, balanced_tree=False).query(sample, [SPACING_NEIGHBOURS + 1])[0]))


def spread(count: int, most: int) -> list[int]:
    """Up to `most` indices below `count`, evenly spaced, with the last among them."""
    return np.linspace(count - 1, 0, min(count, most)).round().astype(int)[::-1].tolist()
