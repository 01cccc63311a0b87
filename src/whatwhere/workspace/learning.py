"""A column for an unknown thing, from the looks that the explorer has had of it."""

from dataclasses import replace
from itertools import count

import numpy as np

from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recognition.capture.recording import lesson_from_solid
from whatwhere.recognition.capture.support import Plane
from whatwhere.recognition.fast.sightings import sight
from whatwhere.recognition.library import Library
from whatwhere.recordings.clip import Frame
from whatwhere.workspace.glimpses import Glimpse
from whatwhere.workspace.mapper import Mapper
from whatwhere.workspace.places import Hull
from whatwhere.workspace.thing import Thing

RECALLED = 8  # Glimpses that are shown to the columns again.
ALREADY_KNOWN = 0.3  # The share of them that one column must accept.


def recall(thing: Thing, mapper: Mapper) -> bool:
    """Name a thing from its earlier looks if a column explains enough of them, as one learned since then may."""
    glimpses = mapper.clear_glimpses(thing)
    if mapper.index is None or not glimpses:
        return False
    some = glimpses[:: -max(len(glimpses) // RECALLED, 1)][:RECALLED]
    accepted: dict[str, list[Glimpse]] = {}
    for glimpse in (replace(each, sightings=sight(mapper.index, each.look.target)) for each in some):
        if glimpse.odds > 0:
            accepted.setdefault(glimpse.sightings[0].name, []).append(glimpse)
    best = max(accepted.values(), key=len, default=[])
    if len(best) < max(ALREADY_KNOWN * len(some), 2):
        return False
    thing.track, thing.failures = None, 0.0
    for glimpse in sorted(best, key=lambda each: each.odds)[-3:]:
        thing.follow(glimpse)
    return thing.name is not None


def lesson_of(thing: Thing, mapper: Mapper) -> Lesson:
    """Its frame stands on the support, with z up and x along its length."""
    glimpses, plane = mapper.clear_glimpses(thing), mapper.ground.plane
    T_world_box = Hull.of(glimpses or thing.glimpses, thing.place, plane).box[0]
    T_box_world = np.linalg.inv(T_world_box)
    frames = []
    for number, glimpse in enumerate(glimpses):
        retina, T_box_camera = glimpse.look.target.retina, T_box_world @ glimpse.key.T_world_camera
        frames.append(Frame(str(number), retina.level(1)[..., :3].copy, retina.camera, T_box_camera))
    solid = Hull.of(glimpses or thing.glimpses, thing.place, plane, T_world_box).volume
    support = None if plane is None else Plane(np.array([0.0, 0.0, 1.0]), -float(plane.heights(T_world_box[:3, 3])))
    lesson = lesson_from_solid(frames, solid, support)
    return replace(lesson, T_world_object=T_world_box @ lesson.T_world_object)


def free_name(library: Library) -> str:
    taken = {name.casefold() for name in library.names}
    return next(name for number in count(1) if (name := f"object-{number}") not in taken)
