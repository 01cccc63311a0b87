"""What a look should show of a thing, and what it means if it does not."""

import numpy as np

from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recognition.fast.fitting import FINE
from whatwhere.recognition.fast.sightings import SAME_POSE, Sighting
from whatwhere.recognition.fast.splatting import COVERAGE
from whatwhere.recognition.fast.targets import masked_target
from whatwhere.recognition.fixation import Fixation
from whatwhere.workspace.keyframes import Keyframe
from whatwhere.workspace.places import RADIUS
from whatwhere.workspace.thing import MOVED_RADII, Thing
from whatwhere.workspace.view import LEAST_PIXELS, TALL, Mask, View

STILL_THERE_ODDS = -4.0
MISS_NATS = 1.8  # Against a thing that a clear look does not find...
MOST_EXCUSE = 0.75  # ...less up to this share, if something stands there all the same and only its outline has failed.
GONE_NATS = 5.5  # Against a settled one, if the support shows in its place...
HIDDEN_NATS = 0.3  # ...and if something else does.
BARE = (0.3, 0.8)  # Shares of strange colours in its place, for those two.


def drawn(thing: Thing, key: Keyframe) -> Mask:
    """The whole silhouette of a named thing."""
    assert thing.track is not None
    T = np.linalg.solve(key.T_world_camera, thing.track.best.T_world_surface)
    return thing.track.best.column.surface.drawn(T, key.camera)[..., COVERAGE] > 0.5


def fixation_on(thing: Thing, key: Keyframe) -> Fixation:
    T_camera_world = np.linalg.inv(key.T_world_camera)
    if thing.track is not None and thing.name is not None:
        best = thing.track.best
        if fixation := best.column.surface.fixation(T_camera_world @ best.T_world_surface):
            return fixation
    centre = T_camera_world[:3] @ (*thing.place.centre, 1.0)
    return Fixation.toward(centre, min(thing.place.radius / RADIUS / float(np.linalg.norm(centre)), 1.0))


def still_there(thing: Thing, view: View, mask: Mask) -> bool:
    """One fit from where it should be, which costs a tenth of a search."""
    assert thing.track is not None
    if mask.sum() < LEAST_PIXELS:
        return True
    best = thing.track.best
    T = np.linalg.solve(view.key.T_world_camera, best.T_world_surface)
    sighting = Sighting.fitted(best.name, best.column, T, masked_target(view.retina, mask), FINE)
    aside = np.linalg.norm(np.cross(sighting.pose[:3, 3], T[:3, 3])) / np.linalg.norm(T[:3, 3])
    stays = aside < MOVED_RADII / 2 * thing.place.radius and turn_between(sighting.pose, T) < SAME_POSE
    return bool(stays and sighting.odds > STILL_THERE_ODDS)


def nats_against(thing: Thing, view: View, clarity: float, silhouette: Mask | None) -> float:
    """For a look that has not found a thing. A settled one comes with the silhouette that it should have had."""
    if silhouette is None:
        solidity = view.solidity(view.disc(fixation_on(thing, view.key))) or 0.0
        return MISS_NATS * clarity * (1 - min(solidity / TALL, MOST_EXCUSE))
    strangeness = view.strangeness(silhouette, over_support=True)
    return GONE_NATS / 2 if strangeness is None else float(np.interp(strangeness, BARE, (GONE_NATS, HIDDEN_NATS)))
