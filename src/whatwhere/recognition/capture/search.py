"""Finding the object in frames without masks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.viewpoints import sphere_directions, unit
from whatwhere.recognition.capture.aim import Pointer
from whatwhere.recognition.capture.exposure import even_out, exposed
from whatwhere.recognition.capture.frames import LEAST_VIEWS, by_bearing, facing, shortfall
from whatwhere.recognition.capture.hull import lenient_hull
from whatwhere.recognition.capture.separation import Separator, tidy
from whatwhere.recognition.capture.shots import Ball, Shot, Sight, bearings
from whatwhere.recognition.capture.stereo import DepthMap, free_share, scene_depths
from whatwhere.recognition.capture.support import Plane, fit_support
from whatwhere.recognition.capture.things import (
    ROOM,
    ball_around,
    likeliest,
    not_found,
    possible_part,
    search_space,
    solid_part,
    touching,
    unhidden,
)
from whatwhere.recognition.capture.tracks import adjust, follow_corners
from whatwhere.recognition.capture.volume import Volume
from whatwhere.recordings.clip import Frame

MOST_FRAMES = 60
KEPT_SIDE, TRACK_SIDE, DEPTH_SIDE, MASK_SIDE = 640, 360, 160, 320
CONTEXT = 0.35  # Share of the distance that is kept around even a small object, for its corners.
WELL_TEXTURED = 300  # Corners that fix the support without help from depth maps.
LOOKS, ROUNDS = 3, 4  # Ever wider close looks, and the turns of masks and solid in each.
OVERRULED = 0.08  # Share of the masks that may miss a part while they are refined.
FLAT = 0.85  # Overlap of opposite views' masks, by way of the support.
LEAST_AGREEMENT = 0.75  # Overlap of a mask with the solid, for its view to be kept.


def find_object(frames: Sequence[Frame], ball: Ball, pointer: Pointer | None) -> tuple[list[Shot], Plane | None]:
    """Shots with masks of the object in the ball, and the plane that it stands on."""
    frames = by_bearing(facing(frames, ball.centre), ball.centre, MOST_FRAMES)
    if reason := shortfall([Sight.of(frame) for frame in frames], ball.centre):
        raise WhatwhereError(reason)
    distance = np.median([np.linalg.norm(Sight.of(frame).position - ball.centre) for frame in frames])
    roomy = replace(ball, radius=max(ROOM * ball.radius, CONTEXT * float(distance)))
    shots, support, maps = _survey(around(map(Shot.load, frames), roomy, KEPT_SIDE), ball)

    space = search_space(ball, support, None)
    search = _Search(shots, ball, support, pointer)
    try:
        return search.outline(solid_part(space, free_share(space, maps, 1.0)), by_depth=True), support
    except WhatwhereError:
        # Depth shows nothing usable, so colour gets its turn, and the last word.
        return search.outline(_standing_out(around(shots, ball, MASK_SIDE), ball, space), by_depth=False), support


def outline_solid(frames: Sequence[Frame], solid: Volume, support: Plane | None) -> list[Shot]:
    """Shots with masks of an object whose place and rough shape are known."""
    ball = ball_around(solid)
    if reason := shortfall([Sight.of(frame) for frame in frames], ball.centre):
        raise WhatwhereError(reason)
    roomy = replace(ball, radius=ROOM * ball.radius)  # The solid may be only a part.
    shots = around(map(Shot.load, frames), replace(roomy, radius=ROOM**2 * roomy.radius), KEPT_SIDE)
    return _Search(shots, roomy, support, None).outline(solid, by_depth=False)


@dataclass(frozen=True, eq=False)
class _Search:
    """What the survey found, and the closer looks that follow from it."""

    shots: Sequence[Shot]
    ball: Ball
    support: Plane | None
    pointer: Pointer | None

    def outline(self, things: Volume, *, by_depth: bool) -> list[Shot]:
        """Masks of the likeliest of the things that the wide look found."""
        found = likeliest(things, self.ball, self.pointer)
        others = things.holding(np.where(ndimage.binary_dilation(found.values > 0, iterations=3), -1, things.values))
        # It may be only a part, such as the label on a plain bottle.
        for _ in range(LOOKS):
            close = ball_around(found)
            if close.radius > ROOM**2 * self.ball.radius:
                break
            masked, found = self._look_closely(close, found, others, by_depth)
            if np.linalg.norm(found.surface.points - close.centre, axis=1).max() < close.radius - 2 * found.step:
                masked = _tidied(masked, found, self.pointer)
                if self.support is not None and _painted(masked, close, self.support):
                    raise not_found("only a flat mark", self.pointer)
                return masked
        raise not_found("something that goes on into its surroundings", self.pointer)

    def _look_closely(self, ball: Ball, solid: Volume, others: Volume, by_depth: bool) -> tuple[list[Shot], Volume]:
        """Take turns at masks from the solid and a solid from the masks."""
        shots = around((_sharpest(shot, ball) for shot in self.shots), ball, MASK_SIDE)
        space = search_space(ball, self.support, self.pointer)
        if by_depth or self.support is not None:
            free = free_share(space, scene_depths(around(shots, ball, DEPTH_SIDE), ball, self.support), 1.5)
            if by_depth:
                solid = touching(solid_part(space, free), solid.places(solid.values > 0), self.pointer)
            space = possible_part(space, free)
        shots, core = unhidden(shots, solid, others), solid.places(solid.values > 0)
        separator = Separator(shots, ball.centre, self.support)
        for _ in range(ROUNDS):
            shots = separator.masks([solid.surface.depth(shot) > 0 for shot in shots])
            solid = touching(lenient_hull(space, shots, round(OVERRULED * len(shots))), core, self.pointer)
        return shots, solid


def _standing_out(shots: Sequence[Shot], ball: Ball, space: Volume) -> Volume:
    """What has colours that are common only in the middle of the ball. Depth misses plain and thin things."""
    discs = []
    for shot in shots:
        toward = ball.centre - shot.position
        discs.append(unit(shot.rays()) @ toward > np.sqrt(max(toward @ toward - (ball.radius / 2) ** 2, 0)))
    masked = Separator(shots, ball.centre, None).masks(discs, loose=True)
    return lenient_hull(space, masked, round(2 * OVERRULED * len(shots)))


def _painted(shots: Sequence[Shot], ball: Ball, support: Plane) -> bool:
    """Whether a flat shape on the support would have these masks too."""
    shares, directions = [], bearings(shots, ball.centre)
    for shot, other in zip(shots, (directions @ directions.T).argmin(axis=1), strict=True):
        flat = support.warp(shots[other].silhouette * np.uint8(255), shots[other], shot) > 127
        shares.append((flat & shot.silhouette).sum() / (flat | shot.silhouette).sum())
    return bool(np.median(shares) > FLAT)


def around(shots: Iterable[Shot], ball: Ball, side: int) -> list[Shot]:
    """Each shot that shows some of the ball, cut to it."""
    shell = ball.centre + ball.radius * sphere_directions(64)
    cuts = [shot.cut(window, side) for shot in shots if (window := shot.window(shell))]
    if len(cuts) < LEAST_VIEWS:
        raise WhatwhereError("The object is only a few pixels across in most views. Move the camera nearer.")
    return cuts


def _survey(shots: Sequence[Shot], ball: Ball) -> tuple[list[Shot], Plane | None, list[DepthMap]]:
    """Correct the poses and the exposures, find the support, and take the depth of the whole ball."""
    small = [shot.cut((0, 0, shot.camera.width, shot.camera.height), TRACK_SIDE) for shot in shots]
    up = unit(bearings(shots, ball.centre).mean(axis=0))
    level = Plane(up, float(up @ ball.centre))
    moved, points = adjust(small, ball, follow_corners(small, ball, [level, None]))
    # Corners are followed better from better poses, and by way of the plane that they lie on.
    support = fit_support(points, moved, ball)
    moved, points = adjust(small, ball, follow_corners(moved, ball, [support, support, None]))
    support = fit_support(points, moved, ball, least=WELL_TEXTURED)
    moved = even_out(moved, ball.centre, [points] * len(moved))
    shots = [_like(shot, model) for shot, model in zip(shots, moved, strict=True)]
    wide = around(shots, ball, DEPTH_SIDE)
    maps = scene_depths(wide, ball, support)
    if support is None:
        # A plain support has no corners, but its rim and the shadows on it have edges.
        support = fit_support(np.concatenate([points, *(found.points() for found in maps)]), wide, ball)
        maps = maps if support is None else scene_depths(wide, ball, support)
    return shots, support, maps


def _tidied(shots: Sequence[Shot], solid: Volume, pointer: Pointer | None) -> list[Shot]:
    """The shots whose masks agree with the solid, without what else those masks took in."""
    masked = []
    for shot in shots:
        silhouette = solid.surface.depth(shot) > 0
        mask = tidy(shot, silhouette).silhouette
        if (mask & silhouette).sum() > LEAST_AGREEMENT * (mask | silhouette).sum():
            masked.append(replace(shot, mask=mask))
    if len(masked) < max(LEAST_VIEWS, len(shots) / 2):
        raise not_found("nothing with the outline of one still object", pointer)
    return masked


def _like(shot: Shot, model: Shot) -> Shot:
    """A freshly loaded shot, at the pose and the exposure of another cut of its frame."""
    return exposed(replace(shot, T_world_camera=model.T_world_camera), model.gain)


def _sharpest(shot: Shot, ball: Ball) -> Shot:
    """The shot, read again if it was shrunk so far that the ball lacks detail."""
    shrunk = shot.camera.fx < Sight.of(shot.frame).camera.fx
    if not shrunk or 2 * ball.radius * shot.camera.fx >= MASK_SIDE * shot.project(ball.centre)[1]:
        return shot
    return _like(Shot.load(shot.frame), shot)
