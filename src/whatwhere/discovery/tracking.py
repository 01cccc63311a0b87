"""Ids that persist from frame to frame.

A link's score is the log of the odds that an object continues a track, against its being new. Motion, size and
codes each add their part, and the links with the greatest sum are taken.
"""

from collections import deque
from dataclasses import replace
from itertools import count

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from whatwhere.discovery.segmentation import Segmentation
from whatwhere.discovery.track import FIRST_SPEED, JITTER, YOUNG, Corners, Cut, Track, extent, offset, size_of
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera

PATIENCE = 40  # Frames for which a hidden object keeps its id...
PATIENCE_A_SIGHTING = 4  # ...but no more than this many for each frame that showed it, since a flicker is no object.
NEW_OBJECT = 7.0  # Minus the log of how many new objects appear in a frame, on an area of their own size.
ENTERING = 2.0  # How much likelier, in log, one is new at the border than a track that has been lost.
HIDDEN = 0.7  # A track's odds fall with this power of the frames since it was seen.
TAILS = 4.0  # Degrees of freedom of the Student's t distributions of errors.
SIZE_JITTER = 0.2  # Of a box's log width and log height.
GUIDES = 3  # A young track may move as one of this many neighbours does...
GUIDE_ERROR = 0.2  # ...to within this share of its size.
CONFORMITY = 3.0  # Log odds that it does, if they all move alike.
SHIFT_TRACKS = 6  # A shift common to all is sought among the ways from this many tracks...
SHIFT_OBJECTS = 24  # ...each to this many objects near it...
SHIFT_COST = 1.5  # ...and must gain this much.
CODE_MEMORY = 0.99  # Share of the codes' statistics that outlives a frame.
CODE_DOUBT = 4.0  # Links after which codes get half their weight.
CODE_LIMIT = 4.0  # The most that codes add to a score or take from it.
CODE_FLOOR = 0.02  # Distances are padded by this share of the usual one, so that their logs are finite.
LEAST_CODE_VARIANCE = 0.05

Scores = Float[np.ndarray, "tracks objects"]
Links = tuple[Int[np.ndarray, " links"], Int[np.ndarray, " links"]]


class Tracker:
    """Give it one camera's segmentations in order: `tracker.update(segmenter(image))`.

    It looks at no later frame, and never gives out an id twice. An object that is hidden keeps its id for up to
    `patience` frames; one that leaves the image and comes back is new.
    """

    def __init__(self, *, patience: int = PATIENCE) -> None:
        if patience < 0:
            raise WhatwhereError(f"The patience is a number of frames, and cannot be negative: {patience}.")
        self.patience = patience
        self._ids = count(1)
        self._tracks: list[Track] = []
        self._departed: deque[Track] = deque(maxlen=GUIDES)
        self._codes = _CodeOdds()
        self._view: tuple[Camera, np.ndarray] | None = None

    def update(
        self,
        segmentation: Segmentation,
        camera: Camera | None = None,
        T_world_camera: Float[np.ndarray, "4 4"] | None = None,
    ) -> Segmentation:
        """The next frame's segmentation, with lasting ids in its masks and objects, which keep their order.

        With a camera and its pose, the camera's own motion is taken out.
        """
        height, width = segmentation.masks.shape
        self._advance(_view_of(camera, T_world_camera, width, height), width, height)
        objects = segmentation.objects
        corners = np.array([found.box for found in objects], np.float64).reshape(-1, 2, 2).cumsum(1)
        cut = np.stack([corners[:, 0] <= 0, corners[:, 1] >= (width, height)], axis=1)
        codes = np.array([found.code for found in objects], np.float64)
        linked = self._link(corners, cut, codes) if objects and self._tracks else {}
        lasting = np.zeros(max((found.id for found in objects), default=0) + 1, np.int32)
        for n, found in enumerate(objects):
            sighting = (corners[n], cut[n], codes[n], found.position and found.position[2])
            if track := linked.get(n):
                track.correct(*sighting)
            else:
                self._tracks.append(track := Track(next(self._ids), *sighting))
            lasting[found.id] = track.id
        renamed = tuple(replace(found, id=int(lasting[found.id])) for found in objects)
        return replace(segmentation, masks=lasting.take(segmentation.masks), objects=renamed)

    def _advance(self, view: tuple[Camera, np.ndarray] | None, width: int, height: int) -> None:
        """Move the tracks on to this frame, and end those that have left or been hidden too long."""
        before, self._view = self._view, view
        tracks, self._tracks = self._tracks, []
        if before is not None and view is not None:
            T_now_before = np.linalg.solve(view[1], before[1])
            tracks = [track for track in tracks if track.carry(before[0], view[0], T_now_before)]
        for track in tracks:
            hidden_for = track.missed
            track.advance()
            # One that was just seen may have stopped short of the border.
            inside = not hidden_for or (0 < track.centre[0] < width and 0 < track.centre[1] < height)
            if inside and hidden_for <= min(self.patience, PATIENCE_A_SIGHTING * track.sightings):
                self._tracks.append(track)
            elif not inside and track.sightings > 1:
                self._departed.append(track)

    def _link(self, corners: Corners, cut: Cut, codes: Float[np.ndarray, "objects c"]) -> dict[int, Track]:
        """The track that each object continues, by the object's index."""
        tracks = self._tracks
        own, own_cut = np.array([track.corners for track in tracks]), np.array([track.cut for track in tracks])
        sizes = np.maximum.outer([track.size for track in tracks], size_of(corners, cut) * cut.any((1, 2)))[..., None]
        offsets = offset(own[:, None], own_cut[:, None], corners, cut)
        whole = ~(own_cut[:, None] | cut).any(2)
        growth = np.log(extent(corners).clip(min=1) / extent(own).clip(min=1)[:, None]) * whole
        missed = np.array([[track.missed] for track in tracks])
        odds = NEW_OBJECT - HIDDEN * np.log(missed) + _falloff(growth / SIZE_JITTER)
        odds -= ENTERING * ((missed > 1) & cut.any((1, 2)))
        scores = odds + self._motion(offsets, sizes)
        if (shift := self._common_shift(offsets, sizes, odds, scores)) is not None:
            for track in tracks:
                track.corners, track.velocity = track.corners + shift, track.velocity + shift
            scores = odds + _density((offsets - shift) / sizes, GUIDE_ERROR)
        distances = cdist([track.code for track in tracks], codes)
        # Only links by motion teach the codes' scale, so codes cannot confirm their own mistakes.
        scores += self._codes.learn_and_score(distances, _best_links(scores))
        return {int(column): tracks[row] for row, column in zip(*_best_links(scores), strict=True)}

    def _motion(self, offsets: Float[np.ndarray, "tracks objects 2"], sizes: np.ndarray) -> Scores:
        """The log density of each object's place. A young track may also move as its neighbours do."""
        variances = np.array([track.covariance[:, 0, 0] / track.size**2 for track in self._tracks])
        densities = _density(offsets / sizes, np.sqrt(variances + JITTER**2)[:, None])
        settled = [track for track in (*self._tracks, *self._departed) if track.sightings > 1]
        places = np.array([track.centre for track in settled])
        for row, track in enumerate(self._tracks):
            if track.sightings > YOUNG or settled in ([], [track]):
                continue
            nearest = np.argsort(np.square(places - track.centre).sum(1))[: GUIDES + 1]
            velocities = np.array([settled[n].velocity for n in nearest if settled[n] is not track][:GUIDES])
            moves = (velocities - track.velocity)[:, None] * track.missed
            guided = _density((offsets[row] - moves) / sizes[row], GUIDE_ERROR * track.missed**0.5)
            alike = np.ptp(velocities, axis=0).max() < GUIDE_ERROR * np.abs(velocities).max()
            trust = CONFORMITY if alike and len(velocities) > 1 else 0.0
            either = np.logaddexp(densities[row], trust + np.logaddexp.reduce(guided) - np.log(len(velocities)))
            densities[row] = either - np.logaddexp(0, trust)
        return densities

    def _common_shift(
        self, offsets: Float[np.ndarray, "tracks objects 2"], sizes: np.ndarray, odds: Scores, scores: Scores
    ) -> Float[np.ndarray, "2"] | None:
        """A jump of all tracks together that explains the frame better, as when a belt starts or a camera jolts."""
        recent = [row for row, track in enumerate(self._tracks) if track.missed == 1]
        links = _best_links(scores)
        expected = _falloff(offsets[links] / sizes[links] / GUIDE_ERROR) > -1
        as_expected = sum(self._tracks[row].sightings > 1 for row in links[0][expected])
        if min(len(recent), offsets.shape[1]) < 2 or 2 * as_expected > len(recent):
            return None
        best, best_total = None, scores[links].sum() + SHIFT_COST
        for row in recent[:: -(-len(recent) // SHIFT_TRACKS)]:
            for column in np.argsort(np.square(offsets[row]).sum(1))[:SHIFT_OBJECTS]:
                shift = offsets[row, column]
                shifted = odds + _density((offsets - shift) / sizes, GUIDE_ERROR)
                # The pair that proposes the shift fits it by construction, and pays for its length instead.
                price = _density(np.zeros(2), GUIDE_ERROR) - _density(shift / sizes[row, column], FIRST_SPEED)
                if (total := shifted[_best_links(shifted)].sum() - price) > best_total:
                    best, best_total = shift, total
        return best


class _CodeOdds:
    """Learns how far apart the codes of one object lie, and those of two. For identical parts that is the same."""

    def __init__(self) -> None:
        self._usual = np.zeros(2)
        self._moments = np.zeros((2, 3))  # For one object and for two: the count, sum and sum of squares of logs.

    def learn_and_score(self, distances: Scores, links: Links) -> Scores:
        """Log odds for one object, from two normal distributions of log distance that share their variance."""
        self._usual = CODE_MEMORY * self._usual + (distances.sum(), distances.size)
        if not self._usual[0] > 0:
            return np.zeros_like(distances)
        logs = np.log(distances + CODE_FLOOR * self._usual[0] / self._usual[1])
        others = logs[links[0]][links[1][:, None] != np.arange(logs.shape[1])]
        seen = [(len(each), each.sum(), np.square(each).sum()) for each in (logs[links], others)]
        self._moments = CODE_MEMORY * self._moments + seen
        counts, sums, squares = self._moments.T
        if counts.min() < 1:
            return np.zeros_like(distances)
        same, different = means = sums / counts
        variance = max((squares / counts - means**2).mean(), LEAST_CODE_VARIANCE)
        odds = max(different - same, 0) / variance * ((same + different) / 2 - logs)
        return np.asarray(odds.clip(-CODE_LIMIT, CODE_LIMIT) * counts[0] / (counts[0] + CODE_DOUBT))


def _view_of(
    camera: Camera | None, T_world_camera: np.ndarray | None, width: int, height: int
) -> tuple[Camera, np.ndarray] | None:
    if camera is None or T_world_camera is None:
        return None
    pose = np.array(T_world_camera, np.float64)
    if pose.shape != (4, 4) or not np.isfinite(pose).all() or not np.linalg.det(pose):
        raise WhatwhereError(f"The camera's pose must be a finite, invertible 4x4 matrix, not {T_world_camera!r}.")
    return camera.resized(width, height), pose


def _best_links(scores: Scores) -> Links:
    rows, columns = linear_sum_assignment(scores.clip(min=0), maximize=True)
    worthwhile = scores[rows, columns] > 0
    return rows[worthwhile], columns[worthwhile]


def _falloff(errors: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch"]:
    return np.asarray(-(TAILS + 2) / 2 * np.log1p((errors[..., 0] ** 2 + errors[..., 1] ** 2) / TAILS))


def _density(errors: Float[np.ndarray, "*batch 2"], spread: np.ndarray | float) -> Float[np.ndarray, "*batch"]:
    return np.asarray(_falloff(errors / spread) - np.log(2 * np.pi * (spread * np.ones(2)).prod(-1)))
