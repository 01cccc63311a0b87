"""Each look updates the scene: settled objects are checked, the rest is glimpsed, and glimpses join their things."""

from dataclasses import replace
from itertools import combinations, count

import cv2
import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

from whatwhere.discovery.segmenter import Segmenter
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recognition.fast.fitting import FINE
from whatwhere.recognition.fast.proposals import TemplateIndex
from whatwhere.recognition.fast.sightings import SAME_POSE, Sighting
from whatwhere.recognition.fast.splatting import COVERAGE
from whatwhere.recognition.fast.targets import masked_target
from whatwhere.recognition.fixation import Fixation, Retina
from whatwhere.recordings.images import resize_image
from whatwhere.recordings.observation import Observation
from whatwhere.workspace.glimpses import LEAST_PIXELS, TALL, Glimpse, Mask, View, disc, find_glimpses
from whatwhere.workspace.ground import Ground
from whatwhere.workspace.keyframes import Keyframe, shrunk
from whatwhere.workspace.pieces import Pieces
from whatwhere.workspace.places import RADIUS, Place, triangulate
from whatwhere.workspace.plane_search import Hints, usual_normal
from whatwhere.workspace.scene_map import SceneMap
from whatwhere.workspace.thing import FORGOTTEN, MOVED_RADII, Thing
from whatwhere.workspace.visibility import clarity

MOST_PIXELS = 640 * 480  # Things keep their looks, so larger ones are shrunk.
FIRST_RANGE = 0.6  # Metres, until something tells how far the scene is.
RANGE_LOOKS = 4
LEAST_RANGE = 5.0  # Radii of the usual object.
CLEAR = 0.5  # The clarity from which a look can speak against a thing.
WHOLE = 0.85  # The clarity of a look to learn from.
STILL_THERE_ODDS = -4.0
MISS_NATS, GONE_NATS = 1.8, 5.5  # Against a thing that a clear look does not find; and one that was settled.
MOST_EXCUSE = 0.75  # Of that, if something stands there all the same and only its outline has failed.
STRANGER_FAILURES, RETRY_LOOKS = 2.5, 4
WIDER = 1.9
GATE = 7.0  # Squared deviations.
LARGEST_GROWTH = 1.0  # In log size, from a part to the whole that holds it.
COLOUR_DOUBT = 60.0  # Grey levels between the mean colours of one object's sides.
SAME_PLACE = 0.75  # Of the larger radius, between the centres of two things that are one.


class Mapper:
    def __init__(self, segmenter: Segmenter | None) -> None:
        self.segmenter, self.ground = segmenter, Ground()
        self.index: TemplateIndex | None = None
        self.things: list[Thing] = []
        self.usual_range = FIRST_RANGE
        """From the cameras to what they look at."""
        self.step, self._ids = 0, count(1)
        self._ranges: list[float] = []
        self._start = np.eye(4)[:3]
        self._pieces = Pieces()
        self._shown: dict[Thing, Mask] = {}

    @property
    def middle(self) -> Float[np.ndarray, "3"]:
        """Of the scene: between the things, the known part of the support, and what the first look faced."""
        seen = self.ground.cloud.points[::16]
        marks = [np.median(seen, axis=0) if len(seen) else self._start @ (0, 0, self.usual_range, 1)] * 2
        return np.mean([*marks, *(place.centre for place in self.blockers())], axis=0)

    def blockers(self, but: Thing | None = None) -> list[Place]:
        return [thing.place for thing in self.things if thing.is_mapped and thing is not but]

    def clear_glimpses(self, thing: Thing) -> list[Glimpse]:
        """Those that show all of a thing, and large enough to learn from."""
        whole, place = [each for each in thing.glimpses if not each.look.target.cut_off], thing.place
        poses = np.reshape([each.key.T_world_camera for each in whole], (-1, 4, 4))
        clear = clarity(
            poses, thing.glimpses[-1].key.camera, place.centre[None], place.radius, self.blockers(but=thing)
        )
        return [each for each, (share,) in zip(whole, clear, strict=True) if share > WHOLE]

    def observe(self, seen: Observation) -> None:
        self.step += 1
        view = self._view(seen)
        self._start = view.key.T_world_camera[:3] if self.step == 1 else self._start
        clarities = {thing: self._clarity(thing, view) for thing in self.things}
        self._shown, taken = {}, np.zeros(view.key.image.shape[:2], bool)
        expected, doubted = [], []
        for thing in sorted(self.things, key=lambda each: float(np.linalg.norm(each.place.centre - view.key.position))):
            if thing.is_settled:
                mask = _drawn(thing, view.key)
                if clarities[thing] > CLEAR and not self._still_there(thing, view, mask & ~taken):
                    doubted.append(thing)
                elif (mask & ~taken).any():
                    self._shown[thing] = mask & ~taken
                    taken |= mask
                    continue
            if clarities[thing] > CLEAR / 2:
                expected.append(fixation := _fixation(thing, view.key))
                if thing.name is None and thing.presence > 0 and fixation.spread < WIDER / 8:
                    expected.append(replace(fixation, spread=WIDER * fixation.spread))  # It may be only a part.
        taken = cv2.dilate(taken.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        glimpses = find_glimpses(view, self.index, expected, taken, self._is_stranger)
        self._assign(
            self._pieces.gather(glimpses, [thing for thing in self.things if thing not in self._shown]), clarities
        )
        for thing, clear in clarities.items():
            if thing in doubted and thing not in self._shown:
                thing.presence -= GONE_NATS
            elif thing not in self._shown and clear > CLEAR / 2 and thing.is_new_view(view.key.position):
                place = disc(_fixation(thing, view.key), view.key.camera)
                solidity = None if view.relief is None else view.relief.solidity(place)
                thing.presence -= MISS_NATS * clear * (1 - min((solidity or 0) / TALL, MOST_EXCUSE))
                thing.tried.append(view.key.position)
        self.tidy()

    def tidy(self) -> None:
        """Forget what is not there, and let a moved object keep its id."""
        for thing in self.things:
            thing.locate(self.ground.plane, self.usual_range)
        for first, second in combinations(self.things, 2):
            if min(first.presence, second.presence) > FORGOTTEN and self._are_one(first, second):
                weaker, stronger = sorted((first, second), key=_strength)
                weaker.presence, stronger.id = -np.inf, min(first.id, second.id) if weaker.is_mapped else stronger.id
        for old in self.things:
            like = [new for new in self.things if new.born > old.last_seen and new.is_mapped and new.name == old.name]
            if old.name is not None and like and old.presence > -np.inf:
                old.suspect = old.is_mapped
                if not old.is_mapped:
                    like[0].id, like[0].born, old.presence = old.id, old.born, -np.inf
        self.things = [thing for thing in self.things if thing.presence > FORGOTTEN and not self._is_sunk(thing)]

    def scene_map(self, camera: Camera) -> SceneMap:
        objects = []
        for thing in sorted((each for each in self.things if each.is_mapped), key=lambda each: each.id):
            box = None
            if (mask := self._shown.get(thing)) is not None:
                x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
                across, down = camera.width / mask.shape[1], camera.height / mask.shape[0]
                box = (x * across, y * down, width * across, height * down)
            objects.append(thing.mapped(self.ground.plane, box))
        return SceneMap(tuple(objects), self.ground.plane, self.ground.cloud)

    def _view(self, seen: Observation) -> View:
        assert seen.camera is not None
        assert seen.T_world_camera is not None
        camera = shrunk(seen.camera, MOST_PIXELS)
        image = resize_image(seen.image, camera.width, camera.height)
        key = Keyframe.small(image, camera, seen.T_world_camera)
        found = None if self.segmenter is None else self.segmenter(key.image, key.camera)
        named = [thing for thing in self.things if thing.name is not None and thing.is_mapped]
        self._note_range(key, named, None if found is None else found.depth)
        plane = self.ground.plane
        resting = [(thing.cloud(plane).points[::8], thing.place.radius) for thing in named]
        normal = None if found is None or found.depth is None else usual_normal(key, found.depth)
        relief = self.ground.add(key, self.usual_range, Hints(resting, normal))
        if self.ground.plane is not plane:
            for thing in self.things:
                thing.locate(self.ground.plane, self.usual_range)
        fresh = self.ground.latest is key or self.step % RETRY_LOOKS == 0
        return View(Retina(Observation(image, camera)), key, found, self.ground, relief, self.usual_range, fresh)

    def _note_range(self, key: Keyframe, named: list[Thing], depth: np.ndarray | None) -> None:
        """The best witness decides: known objects, else the support, else discovery's depth."""
        plane, gaze = self.ground.plane, key.T_world_camera[:3, 2]
        if len(self._ranges) < RANGE_LOOKS:  # Later, close looks at one object would shrink it.
            if named:
                self._ranges.append(
                    float(np.mean([np.linalg.norm(each.place.centre - key.position) for each in named]))
                )
            elif plane is not None and gaze @ plane.normal < -0.25 and plane.heights(key.position) > 0:
                self._ranges.append(float(plane.heights(key.position) / -(gaze @ plane.normal)))
            elif depth is not None and not self._ranges:
                self.usual_range = float(np.median(depth[len(depth) // 2 :]))
        if self._ranges:
            radius = np.median([place.radius for place in self.blockers()] or [0])
            self.usual_range = float(max(np.median(self._ranges), LEAST_RANGE * radius))

    def _clarity(self, thing: Thing, view: View) -> float:
        pose, place = view.key.T_world_camera[None], thing.place
        return float(clarity(pose, view.key.camera, place.centre[None], place.radius, self.blockers(but=thing))[0, 0])

    def _still_there(self, thing: Thing, view: View, mask: Mask) -> bool:
        """One fit from where it should be, which costs a tenth of a search."""
        assert thing.track is not None
        if mask.sum() < LEAST_PIXELS:
            return True
        best = thing.track.best
        T = np.linalg.solve(view.key.T_world_camera, best.T_world_surface)
        sighting = Sighting.fitted(best.name, best.column, T, masked_target(view.retina, mask), FINE)
        aside = np.linalg.norm(np.cross(sighting.pose[:3, 3], T[:3, 3])) / np.linalg.norm(T[:3, 3])
        stays = aside < MOVED_RADII / 2 * thing.place.radius and turn_between(sighting.pose, T) < SAME_POSE
        if there := bool(stays and sighting.odds > STILL_THERE_ODDS):
            thing.confirm(self.step)
        return there

    def _nearest(self, glimpse: Glimpse) -> Thing | None:
        nearest = min(self.things, key=lambda thing: _cost(thing, glimpse), default=None)
        return nearest if nearest is not None and _cost(nearest, glimpse) < GATE else None

    def _is_stranger(self, glimpse: Glimpse) -> bool:
        """Whether it shows a thing that is surely unknown. Now and then the columns try again all the same."""
        thing = self._nearest(glimpse)
        if thing is None or thing.name is not None:
            return False
        return thing.failures >= STRANGER_FAILURES and (self.step + thing.id) % RETRY_LOOKS > 0

    def _assign(self, glimpses: dict[Glimpse, list[Thing]], clarities: dict[Thing, float]) -> None:
        free, things = list(glimpses), [thing for thing in self.things if thing not in self._shown]
        costs = np.reshape([[_cost(thing, each) for thing in things] for each in free], (len(free), len(things)))
        for row, held in enumerate(glimpses.values()):
            if len(held) > 1 or (held and held[0].place.growth(free[row]) < LARGEST_GROWTH):
                column = things.index(max(held, key=_strength))
                costs[row, column] = min(costs[row, column], 0.8 * GATE)
        pairs = dict(zip(*linear_sum_assignment(costs.clip(max=GATE)), strict=True))
        for row, glimpse in enumerate(free):
            if row in pairs and costs[row, pairs[row]] < GATE:
                thing = things[pairs[row]]
            else:
                self.things.append(thing := Thing(next(self._ids), self.step))
            thing.add(glimpse, self.step, clarities.get(thing, CLEAR), self.ground.plane)
            self._shown[thing] = glimpse.mask

    def _are_one(self, first: Thing, second: Thing) -> bool:
        gap = np.linalg.norm(first.place.centre - second.place.centre)
        if first.name is not None and second.name is not None:
            return bool(gap < SAME_PLACE * min(first.box(None)[1].min(), second.box(None)[1].min()))
        for named, other in ((first, second), (second, first)):
            if named.name is not None:
                T_world_box, size = named.box(None)
                outside = np.abs((other.place.centre - T_world_box[:3, 3]) @ T_world_box[:3, :3]) - size / 2
                return bool(outside.max() < SAME_PLACE / 3 * other.place.radius)
        return bool(gap < SAME_PLACE * max(first.place.radius, second.place.radius)) or self._pieces.are_one(
            first, second
        )

    def _is_sunk(self, thing: Thing) -> bool:
        """Table legs and things on the floor."""
        plane = self.ground.plane
        if (
            plane is None
            or thing.last_seen < self.step
            or len(thing.glimpses) < 2 - bool(thing.name)
            or thing.is_settled
        ):
            return False
        place = thing.place if thing.name else triangulate(thing.glimpses, None, self.usual_range)
        doubt = np.sqrt(plane.normal @ place.covariance @ plane.normal)
        return bool(plane.heights(place.centre) < -2 * doubt)


def _cost(thing: Thing, glimpse: Glimpse) -> float:
    cost = thing.place.misfit(glimpse) - 0.3 * min(thing.presence, 3.0)
    if thing.name is not None and glimpse.odds > 0:
        return cost + (-2.0 if glimpse.sightings[0].name in thing.probabilities else 3.0)
    return (
        cost
        + min(float(np.square(each.colour - glimpse.colour).mean()) for each in thing.glimpses) / COLOUR_DOUBT**2 * 4
    )


def _strength(thing: Thing) -> tuple[bool, bool, float, int]:
    return thing.is_mapped, thing.name is not None, thing.presence, len(thing.glimpses)


def _drawn(thing: Thing, key: Keyframe) -> Mask:
    assert thing.track is not None
    T = np.linalg.solve(key.T_world_camera, thing.track.best.T_world_surface)
    return thing.track.best.column.surface.drawn(T, key.camera)[..., COVERAGE] > 0.5


def _fixation(thing: Thing, key: Keyframe) -> Fixation:
    """Where it should be in a look."""
    T_camera_world = np.linalg.inv(key.T_world_camera)
    if thing.track is not None and thing.name is not None:
        best = thing.track.best
        if fixation := best.column.surface.fixation(T_camera_world @ best.T_world_surface):
            return fixation
    centre = T_camera_world[:3] @ (*thing.place.centre, 1.0)
    return Fixation.toward(centre, min(thing.place.radius / RADIUS / float(np.linalg.norm(centre)), 1.0))
