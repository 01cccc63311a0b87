"""What a column imagines with: surfels at every level of detail, and the sides from which they were seen."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float, Float32, UInt8

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import unit
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recognition.fast.painting import painted
from whatwhere.recognition.fast.silhouettes import moments, refixated
from whatwhere.recognition.fast.splatting import COLOUR, COVERAGE, Paint, Shape, splat
from whatwhere.recognition.fast.surfels import FINEST, LEVELS, Surfels, intrinsics
from whatwhere.recognition.fixation import Fixation

BLENDED_VIEWS = 4
BLEND_SOFTNESS = math.radians(8)  # Views nearer than this count about equally.
BASE_SHARE = 1e-3  # Of the overall colour, which shows only where the nearest views saw nothing.
FAMILIAR = math.radians(35)  # This far from every taught view, what a column imagines begins to be a guess.
_BASE_ONLY = np.zeros(1, np.int64), np.ones(1, np.float32)


@dataclass(frozen=True, eq=False)
class Surface:
    """Its frame has the object's axes, and its origin at the box's centre."""

    levels: tuple[Surfels, ...]
    """The finest first."""
    directions: Float32[np.ndarray, "views 3"]
    """To the camera of each palette after the first. A mesh looks alike from all sides, and has none."""

    def __post_init__(self) -> None:
        # The compiled loops do not check their indices.
        palettes = len(self.directions) + 1
        for level in self.levels:
            count = level.points.shape[-1]
            shapes = level.points.shape, level.areas.shape, level.palettes.shape
            if shapes != ((3, count), (3, count), (palettes, count, 4)) or not 0 < level.spacing < math.inf:
                raise ValueError("the parts of its surface do not agree")

    @classmethod
    def from_lesson(cls, lesson: Lesson) -> "Surface":
        """Surfels no finer than the views can show."""
        points = lesson.points - lesson.centre
        eyes = np.array([np.asarray(view.T_world_camera)[:3, 3] for view in lesson.views]) - lesson.centre
        focals = [view.camera.fx for view in lesson.views if view.camera is not None]
        diameter = 2 * float(np.linalg.norm(points, axis=1).max())
        pixel = float(np.median(np.linalg.norm(eyes, axis=1) / focals))
        skipped = int(np.clip(2 * math.log2(pixel * FINEST / diameter), 0, LEVELS - 1))
        bare = Surfels.gather(points, lesson.areas, diameter / FINEST * math.sqrt(2) ** skipped)
        finest = painted(bare, lesson.views, lesson.centre, each_view=not lesson.parts)
        directions = unit(eyes[: len(finest.palettes) - 1]).astype(np.float32)
        return cls((finest, *(finest.coarser(steps) for steps in range(1, LEVELS - skipped))), directions)

    @property
    def is_exact(self) -> bool:
        """Whether it comes from a mesh, rather than from photographs."""
        return not len(self.directions)

    @cached_property
    def radius(self) -> float:
        """Of the ball about the origin that holds it."""
        return float(np.linalg.norm(self.levels[0].points, axis=0).max())

    def familiarity(self, directions: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
        """From 1 for a side that was taught, to 0 for one far from all that were."""
        if self.is_exact:
            return np.ones(len(directions))
        angle = np.arccos((directions @ self.directions.T).max(axis=1).clip(-1, 1))
        return 1 / (1 + (angle / FAMILIAR) ** 6)

    def prepared(self, T_camera_surface: Pose, focal: float, fineness: float = 1.0) -> tuple[Shape, Paint]:
        """The coarsest level with `fineness` surfels across a pixel, and the palettes for this side."""
        pixel = max(T_camera_surface[2, 3] - self.radius / 2, 0.0) / focal / fineness
        level = next((level for level in self.levels[::-1] if level.spacing <= pixel), self.levels[0])
        if self.is_exact:
            return level.shape, (level.palettes, *_BASE_ONLY)
        toward = unit(-T_camera_surface[:3, 3] @ T_camera_surface[:3, :3])
        gaps = 2 - 2 * self.directions @ toward
        chosen = np.argsort(gaps)[:BLENDED_VIEWS]
        shares = 1 / (gaps[chosen] + BLEND_SOFTNESS**2)
        shares = np.append(shares / shares.max(), BASE_SHARE).astype(np.float32)
        return level.shape, (level.palettes, np.append(chosen + 1, 0), shares)

    def drawn(self, T_camera_surface: Pose, camera: Camera, fineness: float = 1.0) -> Float32[np.ndarray, "h w 8"]:
        """The channels of `splat`."""
        shape, paint = self.prepared(T_camera_surface, camera.fx, fineness)
        T = np.ascontiguousarray(T_camera_surface, np.float64)
        return splat(shape, paint, T, intrinsics(camera), camera.width, camera.height)

    def fixation(self, T_camera_surface: Pose) -> Fixation | None:
        """The one that its silhouette would draw. None if the camera is too near to see all of it."""
        radii = np.linalg.norm(T_camera_surface[:3, 3]) / self.radius
        if radii < 1.1:
            return None
        whole = Fixation.toward(T_camera_surface[:3, 3], 1.05 / math.sqrt(radii**2 - 1))
        shape = moments(self.drawn(whole.T_camera_virtual.T @ T_camera_surface, whole.camera(28))[..., COVERAGE])
        return shape and refixated(whole, shape)

    def pictured(self, T_camera_surface: Pose, camera: Camera) -> UInt8[np.ndarray, "h w 3"]:
        """On black, at any size. Pixels finer than the surfels would only show their unevenness."""
        nearest = max(T_camera_surface[2, 3] - self.radius / 2, self.radius / 4)
        shrink = max(self.levels[0].spacing * camera.fx / nearest, 1.0)
        coarse = camera.resized(math.ceil(camera.width / shrink), math.ceil(camera.height / shrink))
        drawing = self.drawn(T_camera_surface, coarse, 1.5)
        colour = 255 * drawing[..., COLOUR : COLOUR + 3] * drawing[..., COVERAGE, None]
        return cv2.resize(colour, (camera.width, camera.height)).round().astype(np.uint8)

    def box(self, T_camera_surface: Pose, camera: Camera) -> tuple[float, float, float, float] | None:
        """Left, top, width and height of all of it that is inside the frame, hidden or not."""
        points = self.levels[:3][-1].points
        x, y, z = np.einsum("ij,jn->in", T_camera_surface[:3, :3], points) + T_camera_surface[:3, 3:]
        u = (camera.fx * x / np.maximum(z, 1e-9) + camera.cx).clip(0, camera.width)
        v = (camera.fy * y / np.maximum(z, 1e-9) + camera.cy).clip(0, camera.height)
        width, height = float(np.ptp(u)), float(np.ptp(v))
        return (float(u.min()), float(v.min()), width, height) if width * height > 0 and z.max() > 0 else None
