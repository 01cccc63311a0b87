"""The support that the objects stand on: where it is, and which pixels of a look show it."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float, Float32
from scipy.spatial import KDTree

from whatwhere.recognition.capture.support import Plane
from whatwhere.recognition.framing import in_view
from whatwhere.workspace.keyframes import Keyframe, parallax
from whatwhere.workspace.plane_search import Hints, refine_plane, search_plane
from whatwhere.workspace.scene_map import Cloud

MOST_KEYFRAMES = 24
NEW_VIEW, TELLING_VIEW = 0.15, 0.35  # Parallax that makes a keyframe, and that shows a low object's height.
COMPARED = 4  # Other views.
CONFIRMING = 0.4  # The share of them that must show a pixel's pattern. Things hide it from the rest.
LEAST_SCORE = 0.02
SAME_PLANE = 0.03  # Of the range, between two planes anywhere in view.
SURE_SEARCHES = 3  # That agree, after which the plane is only refined.
LEAST_POINTS, LEAST_CELLS = 6, 30  # In a cell of the support, and cells in all.
CELL = 0.05  # Usual ranges.
# Usual ranges over which the chance fades that the support goes on: where enough views would show it, and elsewhere.
BEYOND_SEEN, BEYOND_UNSEEN, WITNESSES = 0.08, 0.45, 2
BINS, RARE = 11, 0.002  # Of each of red, green and blue, and the share of the support below which a colour is not its.
CLOUD_STEP = 2  # Pixels.


@dataclass(frozen=True, eq=False)
class Relief:
    """What other views say of a look's pixels, were those painted on the support."""

    compared: Float32[np.ndarray, "h w"]
    """How many see them."""
    raised: Float32[np.ndarray, "h w"]
    """The share of those that show another colour there."""
    confirmed: Bool[np.ndarray, "h w"]
    """Whether enough show the same pattern there."""

    def solidity(self, mask: Bool[np.ndarray, "h w"]) -> float | None:
        """About 0 for a mark or a shadow, and near 1 for a tall object. None if too little of it was seen twice."""
        seen = mask & (self.compared > 0)
        return float(np.square(self.raised[seen]).mean()) if seen.sum() > mask.sum() / 2 else None


class Ground:
    def __init__(self) -> None:
        self.plane: Plane | None = None
        self.cloud = Cloud(np.empty((0, 3), np.float32), np.empty((0, 3), np.uint8))
        """The parts of the plane on which views agree."""
        self._keyframes: list[Keyframe] = []
        self._patches: dict[Keyframe, Cloud] = {}
        self._agreeing = 0
        self._extent: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def latest(self) -> Keyframe:
        """The last look that was from a new place."""
        return self._keyframes[-1]

    @property
    def is_confirmed(self) -> bool:
        """Whether views agree on the pattern of a good part of the plane."""
        return self._extent is not None

    def chances(self, points: Float[np.ndarray, "n 3"], usual_range: float) -> Float[np.ndarray, " n"]:
        """That the support reaches these points of its plane. A plain table shows no end."""
        if self._extent is None:
            return np.ones(len(points))
        axes, outline = self._extent
        gaps = np.array([-cv2.pointPolygonTest(outline, place, True) for place in (points @ axes.T).tolist()])
        gaps = (gaps / usual_range).clip(0)
        views = np.array([view.T_world_camera for view in self._keyframes])
        seen = in_view(points, views, self.latest.camera).sum(axis=0) >= WITNESSES
        chances = np.exp(-gaps / np.where(seen, BEYOND_SEEN, BEYOND_UNSEEN))
        if (refuted := seen & (gaps > 2 * BEYOND_SEEN)).any():  # Nor does it resume past its edge.
            to_refuted = KDTree(points[refuted]).query(points)[0] / usual_range
            chances *= np.minimum(to_refuted / (gaps + 1e-9), 1) ** 3
        return np.asarray(chances)

    def strange(
        self, view: Keyframe, usual_range: float
    ) -> tuple[Bool[np.ndarray, "h w"], Bool[np.ndarray, "h w"]] | None:
        """Which pixels have a colour that the support hardly has, and which look towards its known part."""
        if self.plane is None or self._extent is None:
            return None
        shares = np.bincount(_bins(self.cloud.colours), minlength=BINS**3) / len(self.cloud.colours)
        axes, outline = self._extent
        corners = cv2.approxPolyDP(outline, cv2.arcLength(outline, True) / 100, True)[:, 0]
        inwards = (np.roll(corners, -1, axis=0) - corners) @ np.array([[0, 1], [-1, 0]])
        limits = np.vecdot(inwards, corners) + CELL * usual_range * np.linalg.norm(inwards, axis=1)
        over = (view.on(self.plane) @ (inwards @ axes).T > limits).all(axis=-1)
        return shares[_bins(view.image)] < RARE, over

    def is_new(self, view: Keyframe, depth: float) -> bool:
        """Whether no keyframe has about its place and direction."""
        gaze = view.T_world_camera[:3, 2]
        gazes = np.reshape([each.T_world_camera[:3, 2] for each in self._keyframes], (-1, 3))
        near = parallax(view, self._keyframes, view.position + depth * gaze) < NEW_VIEW
        return not (near & (gazes @ gaze > np.cos(2 * NEW_VIEW))).any()

    def add(self, view: Keyframe, depth: float, hints: Hints) -> Relief | None:
        """Take in a look at things about `depth` ahead."""
        point = view.position + depth * view.T_world_camera[:3, 2]
        if not self.is_new(view, depth):
            return self._relief(view, point)
        if others := self._neighbours(view, point, NEW_VIEW):
            self._fit(view, others, depth, hints)
        self._keyframes.append(view)
        if len(self._keyframes) > MOST_KEYFRAMES:
            self._patches.pop(self._keyframes.pop(int(parallax(view, self._keyframes[:-1], point).argmin())), None)
        relief = self._relief(view, point)
        if self.plane is not None and relief is not None:
            self._patches[view] = _patch(view, self.plane, relief)
            parts = zip(*((patch.points, patch.colours) for patch in self._patches.values()), strict=True)
            self.cloud = Cloud(*(np.concatenate(part) for part in parts))
            self._extent = _extent(self.plane, self.cloud, hints, depth)
        return relief

    def _fit(self, view: Keyframe, others: list[Keyframe], depth: float, hints: Hints) -> None:
        old, score = (None, 0.0) if self.plane is None else refine_plane(view, others, self.plane, hints)
        if self._agreeing < SURE_SEARCHES or self._extent is None:
            new, new_score = search_plane(view, others, depth, hints)
            if old is None or _gap(old, new, view, depth) > SAME_PLANE:
                if new_score > max(LEAST_SCORE, score * (1 + min(self._agreeing, SURE_SEARCHES) / 10)):
                    self.plane, self._agreeing, self._patches = new, 1, {}
                    self._extent = None
                return
        if self.plane is not None and old is not None and score > LEAST_SCORE:
            self._agreeing += 1
            share = 1 / min(self._agreeing, SURE_SEARCHES + 1)
            normal = self.plane.normal + share * (old.normal - self.plane.normal)
            level, length = self.plane.level + share * (old.level - self.plane.level), float(np.linalg.norm(normal))
            point = view.position + depth * view.T_world_camera[:3, 2]
            self.plane = Plane(normal / length, float(level - normal @ point + normal @ point / length))

    def _neighbours(self, view: Keyframe, point: Float[np.ndarray, "3"], least: float) -> list[Keyframe]:
        """The nearest keyframes that are far enough away, and those first that see the point."""
        apart = parallax(view, self._keyframes, point)
        blind = [not other.sees(other.project(point)[0]) for other in self._keyframes]
        return [self._keyframes[at] for at in np.argsort(apart + blind) if apart[at] >= least][:COMPARED]

    def _relief(self, view: Keyframe, point: Float[np.ndarray, "3"]) -> Relief | None:
        others = self._neighbours(view, point, TELLING_VIEW)
        if self.plane is None or not others or self.plane.heights(view.position) <= 0:
            return None
        verdicts = np.array([view.compare(other, self.plane) for other in others], np.float32)
        compared, mismatched, confirmed = verdicts.sum(axis=0)
        return Relief(compared, mismatched / np.maximum(compared, 1), confirmed > CONFIRMING * compared)


def _bins(colours: np.ndarray) -> np.ndarray:
    return np.asarray((colours.astype(np.int32) * BINS // 256) @ np.array([BINS**2, BINS, 1]))


def _gap(first: Plane, second: Plane, view: Keyframe, depth: float) -> float:
    corners = view.position + depth * view.all_rays[[0, -1]][:, [0, -1]].reshape(4, 3)
    corners -= np.outer(first.heights(corners), first.normal)
    return float(np.abs(second.heights(corners)).max() / depth)


def _extent(plane: Plane, cloud: Cloud, hints: Hints, usual_range: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Axes in the plane, and in those the convex outline of where views agree and where known objects rest."""
    axes, side = np.linalg.svd(plane.normal[None])[2][1:], CELL * usual_range
    cells, counts = np.unique((cloud.points @ axes.T / side).round().view(np.complex128), return_counts=True)
    places = side * cells[counts >= LEAST_POINTS].view(np.float64).reshape(-1, 2)  # A few stray ones prove nothing.
    if len(places) < LEAST_CELLS:
        return None
    places = np.concatenate([places, *(points @ axes.T for points, _ in hints.resting)])
    return axes, cv2.convexHull(places.astype(np.float32))


def _patch(view: Keyframe, plane: Plane, relief: Relief) -> Cloud:
    """A pattern matches here and there by chance, so only whole regions count."""
    flat = cv2.erode((relief.confirmed & (relief.raised < 1 - CONFIRMING)).view(np.uint8), np.ones((7, 7), np.uint8))
    few = np.s_[::CLOUD_STEP, ::CLOUD_STEP]
    return Cloud(view.on(plane)[few][flat[few] > 0], view.image[few][flat[few] > 0])
