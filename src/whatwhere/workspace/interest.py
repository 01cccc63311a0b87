"""What views are expected to tell of the whole scene, in nats. Expected free energy is minus this."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.special import entr, expit

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import unit
from whatwhere.recognition.framing import half_view
from whatwhere.recognition.limits import Poses
from whatwhere.workspace.coverage import Coverage
from whatwhere.workspace.mapper import Mapper
from whatwhere.workspace.thing import Thing

FIND_NATS = 1.5  # For finding an object.
UNSETTLED_NATS, SUSPECT_NATS = 0.3, 0.7  # For confirming a name and pose, and for seeing whether a thing has gone.
SHAPE_NATS, SHAPE_GLIMPSES = 0.3, 5  # For each side of an unknown object, until it has so many.
SOUGHT = 4.0  # Times the interest in the object that is searched for.
TENTATIVE = 3.0  # Times the squared chance of a thing that is not mapped. Most are nothing, and then tell nothing.
PATIENCE, FADING = 7, 0.6  # After so many looks at a thing, each further one leaves this share of the interest.
NEW_SIDE = 0.25  # One less the cosine to the nearest earlier view, at which a view is mostly new.
FRAME_SHARE = 0.55  # Of the frame's shorter side, that an object's ball fills in a good view.
LOOKS_ALIKE = math.radians(25)  # How far round an object its looks stay related.
VIEW_NOISE = 0.2  # The variance that a view leaves of its own side, where no view leaves 1.
LOWEST_SIDE = math.radians(12)  # Above the support. From lower, the ground behind an object cannot be compared.


@dataclass(frozen=True, eq=False)
class Focus:
    """A point worth facing, and from how far."""

    point: Float[np.ndarray, "3"]
    distance: float
    thing: Thing | None = None


class Interest:
    def __init__(self, mapper: Mapper, camera: Camera, views: Poses, sought: tuple[str, ...] = ()) -> None:
        self._mapper, self._camera, plane = mapper, camera, mapper.ground.plane
        doubts = {thing: _doubt(thing, mapper) * _relevance(thing, sought) for thing in mapper.things}
        self._doubts = dict(sorted(((t, d) for t, d in doubts.items() if d > 1e-2), key=lambda entry: -entry[1]))
        self._coverage = None
        if plane is not None:
            self._coverage = Coverage.of(
                mapper.ground, mapper.middle, mapper.usual_range, views, camera, mapper.blockers()
            )

    def foci(self, most: int) -> list[Focus]:
        """The things most in doubt, and where most is left to find."""
        foci = [facing(thing, self._camera) for thing in list(self._doubts)[:most]]
        if self._coverage is not None and len(self._coverage.centres):
            foci.append(Focus(self._coverage.heart(), 0.9 * self._mapper.usual_range))
        return foci

    def gains(self, views: Poses, focus: Focus) -> Float[np.ndarray, " n"]:
        gains = np.zeros(len(views))
        if self._coverage is not None:
            gains += FIND_NATS * self._coverage.finds(views, self._camera, self._mapper.blockers())
        for thing, doubt in self._doubts.items():
            clear, bearings = _clear_sides(thing, self._mapper, views, self._camera)
            nearness = (bearings @ unit(np.array(thing.tried) - thing.place.centre).T).max(axis=1)
            gains += doubt * clear**2 * (1.0 if thing.suspect else 1 - np.exp((nearness - 1) / NEW_SIDE))
            # Which side tells rivals apart is costly to imagine, so only the thing that is faced gets that.
            if thing is focus.thing and thing.name and thing.foresight and len(thing.foresight.classes) > 1:
                some = np.argsort(-clear)[: max(len(views) // 3, 8)]
                gains[some] -= _fading(thing) * clear[some] * thing.foresight.expected_free_energy(views[some], None)
        return gains


def facing(thing: Thing, camera: Camera) -> Focus:
    radii = math.hypot(1, 1 / (FRAME_SHARE * half_view(camera)))
    return Focus(thing.place.centre, thing.place.radius * radii, thing)


def teaching_gains(thing: Thing, mapper: Mapper, views: Poses, camera: Camera) -> Float[np.ndarray, " n"]:
    """The information on the thing's own model: its look from each side is a Gaussian process, which views sample."""
    clear, bearings = _clear_sides(thing, mapper, views, camera)
    tried = unit(np.array(thing.tried) - thing.place.centre)
    taught = unit(np.reshape([each.eye for each in mapper.clear_glimpses(thing)], (-1, 3)) - thing.place.centre)

    def related(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.exp((first @ second.T - 1) / LOOKS_ALIKE**2)

    links = related(taught, bearings)
    left = 1 - (links * np.linalg.solve(related(taught, taught) + VIEW_NOISE * np.eye(len(taught)), links)).sum(axis=0)
    untried = 1 - related(bearings, tried).max(axis=1) ** 16  # A side that failed once would fail again.
    return clear**3 * untried * 0.5 * np.log1p(left / VIEW_NOISE)


def _clear_sides(thing: Thing, mapper: Mapper, views: Poses, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """How clearly each view shows a thing, and from which direction."""
    place, plane = thing.place, mapper.ground.plane
    clear = mapper.clarities(thing, views, camera)
    bearings = unit(views[:, :3, 3] - place.centre)
    if plane is not None:
        clear *= np.clip(bearings @ plane.normal / math.sin(LOWEST_SIDE), 0, 1) ** 4
    return clear, bearings


def _doubt(thing: Thing, mapper: Mapper) -> float:
    if thing.is_settled and thing.is_mapped:
        return SUSPECT_NATS * thing.suspect
    there = float(expit(thing.presence))
    doubt = entr(there) + entr(1 - there) + there * sum(map(entr, thing.probabilities.values()))
    if thing.name is not None:
        doubt += UNSETTLED_NATS
    elif len(mapper.clear_glimpses(thing)) < SHAPE_GLIMPSES:
        doubt += there * SHAPE_NATS
    return float(doubt * _fading(thing) * (1.0 if thing.is_mapped else min(TENTATIVE * there**2, 1)))


def _relevance(thing: Thing, sought: tuple[str, ...]) -> float:
    """A search prefers to see what it seeks, and cares little for what has another name."""
    if not sought or thing.name is None:
        return 1.0
    return 0.1 + SOUGHT * sum(thing.probabilities.get(name, 0.0) for name in sought)


def _fading(thing: Thing) -> float:
    return FADING ** max(len(thing.tried) - PATIENCE, 0)
