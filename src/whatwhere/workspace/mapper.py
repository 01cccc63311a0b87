"""Each look updates the scene: settled objects are checked, the rest is glimpsed, and glimpses join their things."""

from collections import deque
from dataclasses import replace
from itertools import combinations, count

import cv2
import numpy as np
from jaxtyping import Float

from whatwhere.discovery.segmenter import Segmenter
from whatwhere.geometry.camera import Camera
from whatwhere.recognition.fast.proposals import TemplateIndex
from whatwhere.recognition.fixation import Fixation, Retina
from whatwhere.recordings.images import resize_image
from whatwhere.recordings.observation import Observation
from whatwhere.workspace.expectations import drawn, fixation_on, nats_against, still_there
from whatwhere.workspace.glimpses import PLAUSIBLE_ODDS, Glimpse
from whatwhere.workspace.ground import Ground
from whatwhere.workspace.keyframes import NEAR, Keyframe
from whatwhere.workspace.matching import match, nearest, share_a_place, strength
from whatwhere.workspace.pieces import Pieces
from whatwhere.workspace.places import Place, triangulate
from whatwhere.workspace.plane_search import Hints, usual_normal
from whatwhere.workspace.ranging import Ranging
from whatwhere.workspace.scene_map import SceneMap, posed
from whatwhere.workspace.spotting import spot
from whatwhere.workspace.thing import FORGOTTEN, Thing
from whatwhere.workspace.view import Mask, View
from whatwhere.workspace.visibility import clarity

MOST_PIXELS = 640 * 480  # Things keep their looks, so larger ones are shrunk.
CLEAR, WHOLE = 0.5, 0.85  # The clarity of a look that can speak against a thing, and of one to learn from.
STRANGER_FAILURES, RETRY_LOOKS = 2.5, 4  # After so many, the columns try a thing only in one of so many looks.
WIDER = 1.9  # An unknown thing may be only a part, so it is also outlined this much wider...
WIDEST = 0.45  # ...up to this spread.
MOST_DEPARTED = 100
PATIENCE = 100  # Looks after which a thing that was never mapped is forgotten.


class Mapper:
    _first: Keyframe

    def __init__(self, segmenter: Segmenter) -> None:
        self.segmenter, self.ground = segmenter, Ground()
        self.index: TemplateIndex | None = None
        self.things: list[Thing] = []
        self.departures = 0
        """How many named objects have gone from their places."""
        self._step, self._ids, self._pieces, self._ranging = 0, count(1), Pieces(), Ranging()
        self._shown: dict[Thing, Mask] = {}
        self._departed: deque[tuple[str, int, int]] = deque(maxlen=MOST_DEPARTED)  # Name, id, and when last seen.

    @property
    def usual_range(self) -> float:
        return self._ranging.usual

    @property
    def middle(self) -> Float[np.ndarray, "3"]:
        """Of the scene: between the things, and the known part of the support or else what the first look faced."""
        seen, start = self.ground.cloud.points[::16], self._first.T_world_camera[:3]
        mark = np.median(seen, axis=0) if len(seen) else start @ (0, 0, self.usual_range, 1)
        return np.mean([mark, mark, *(place.centre for place in self.blockers())], axis=0)

    def blockers(self, but: Thing | None = None) -> list[Place]:
        return [thing.place for thing in self.things if thing.is_mapped and thing is not but]

    def clarities(self, thing: Thing, views: Float[np.ndarray, "n 4 4"], camera: Camera) -> Float[np.ndarray, " n"]:
        return clarity(views, camera, thing.place.centre[None], thing.place.radius, self.blockers(but=thing))[:, 0]

    def clear_glimpses(self, thing: Thing) -> list[Glimpse]:
        """Those that show all of a thing, and large enough to learn from."""
        whole = [each for each in thing.glimpses if not each.look.target.cut_off]
        poses = np.reshape([each.key.T_world_camera for each in whole], (-1, 4, 4))
        clear = self.clarities(thing, poses, thing.glimpses[-1].key.camera)
        return [each for each, share in zip(whole, clear, strict=True) if share > WHOLE]

    def observe(self, seen: Observation) -> None:
        self._step += 1
        view = self._view(seen)
        pose = view.key.T_world_camera[None]
        clear = {thing: float(self.clarities(thing, pose, view.key.camera)[0]) for thing in self.things}
        taken, doubted = self._check_settled(view, clear)
        sought = [thing for thing in self.things if thing not in self._shown]
        expected = [place for thing in sought if clear[thing] > CLEAR / 2 for place in _places(thing, view)]
        glimpses = self._pieces.gather(spot(view, self.index, expected, taken, self._is_stranger), sought)
        matches = match(glimpses, sought)
        for glimpse in glimpses:
            if (thing := matches.get(glimpse)) is None:
                self.things.append(thing := Thing(next(self._ids), self._step))
            thing.add(glimpse, self._step, clear.get(thing, CLEAR), self.ground.plane)
            self._shown[thing] = glimpse.mask
            if thing in doubted and thing.glimpses[-1].odds < PLAUSIBLE_ODDS:
                thing.failures += 1  # Something is there, but it no longer looks the same.
        for thing in (each for each in sought if each not in self._shown and clear[each] > CLEAR / 2):
            if thing in doubted or thing.is_new_view(view.key.position):
                thing.presence -= nats_against(thing, view, clear[thing], doubted.get(thing))
                thing.tried = [*thing.tried[-200:], view.key.position]
        self.tidy()

    def tidy(self) -> None:
        """Merge what is one, forget what is not there, and let a moved object keep its id."""
        for thing in self.things:
            thing.locate(self.ground.plane, self.usual_range)
        merged: set[Thing] = set()
        for pair in combinations([thing for thing in self.things if thing.presence > FORGOTTEN], 2):
            if merged.isdisjoint(pair) and (share_a_place(*pair) or self._pieces.are_one(*pair)):
                weaker, stronger = sorted(pair, key=strength)
                merged.add(weaker)
                if weaker.is_mapped and weaker.name in (None, stronger.name):
                    stronger.id = min(weaker.id, stronger.id)
        things = [thing for thing in self.things if thing not in merged and not self._is_sunk(thing)]
        gone = [each for each in things if each.presence <= FORGOTTEN or (each.is_settled and not each.is_mapped)]
        departed = [(each.name, each.id, each.last_seen) for each in gone if each.name and each.looks > 1]
        self._departed += departed
        self.departures += len(departed)
        gone += [each for each in things if not each.is_mapped and each.last_seen < self._step - PATIENCE]
        self.things = [thing for thing in things if thing not in gone]
        for new in (thing for thing in self.things if thing.name is not None and thing.is_mapped):
            if earlier := [each for each in self._departed if each[0] == new.name and each[2] < new.born]:
                _, new.id, new.born = earlier[0]
                self._departed.remove(earlier[0])
            for old in self.things:
                old.suspect |= old.name == new.name and old.last_seen < new.born

    def scene_map(self, camera: Camera) -> SceneMap:
        objects = []
        for thing in sorted((each for each in self.things if each.is_mapped), key=lambda each: each.id):
            box = None
            if (mask := self._shown.get(thing)) is not None:
                x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
                across, down = camera.width / mask.shape[1], camera.height / mask.shape[0]
                box = (x * across, y * down, width * across, height * down)
            mapped = thing.mapped(self.ground.plane, box)
            objects.append(mapped if self.index else replace(mapped, confidence=1.0, probabilities={None: 1.0}))
        return SceneMap(tuple(objects), self.ground.plane, self.ground.cloud)

    def _view(self, seen: Observation) -> View:
        full, T_world_camera = posed(seen)
        camera = full.shrunk(MOST_PIXELS)
        image = resize_image(seen.image, camera.width, camera.height)
        key = Keyframe.small(image, camera, T_world_camera)
        self._first = key if self._step == 1 else self._first
        found = self.segmenter(key.image, key.camera)
        named = [thing for thing in self.things if thing.name is not None and thing.is_mapped]
        if self.ground.is_new(key, self.usual_range):
            self._ranging.add(key, self._first, [thing.place for thing in named], self.ground.plane, found.depth)
        self._ranging.fit(self.blockers())
        resting = [(thing.cloud(None).points[::8], thing.place.radius) for thing in named]
        hints = Hints(resting, None if found.depth is None else usual_normal(key, found.depth))
        relief = self.ground.add(key, self.usual_range, hints)
        for thing in self.things:
            thing.locate(self.ground.plane, self.usual_range)
        fresh = self.ground.latest is key or self._step % RETRY_LOOKS == 0
        return View(Retina(Observation(image, camera)), key, found, self.ground, relief, self.usual_range, fresh)

    def _check_settled(self, view: View, clear: dict[Thing, float]) -> tuple[Mask, dict[Thing, Mask]]:
        """The pixels that settled objects account for; and those that are not as they were, with their silhouettes."""
        self._shown, doubted, taken = {}, {}, np.zeros(view.key.image.shape[:2], bool)
        settled = [thing for thing in self.things if thing.is_settled]
        for thing in sorted(settled, key=lambda each: float(np.linalg.norm(each.place.centre - view.key.position))):
            mask = drawn(thing, view.key) & ~taken
            if clear[thing] > CLEAR and not still_there(thing, view, mask):
                doubted[thing] = mask
            elif mask.any():
                self._shown[thing], taken = mask, taken | mask
                if clear[thing] > CLEAR:
                    thing.confirm(self._step)
        return cv2.dilate(taken.view(np.uint8), NEAR) > 0, doubted

    def _is_stranger(self, glimpse: Glimpse) -> bool:
        thing = nearest(glimpse, self.things)
        if thing is None or thing.name is not None:
            return False
        return thing.failures >= STRANGER_FAILURES and (self._step + thing.id) % RETRY_LOOKS > 0

    def _is_sunk(self, thing: Thing) -> bool:
        """Table legs, things on the floor, and small lookalikes of a known object, which then seems farther away."""
        plane, placed = self.ground.plane, thing.name is not None or len(thing.glimpses) > 1
        if plane is None or not placed or thing.last_seen < self._step or thing.is_settled:
            return False
        if thing.is_mapped and not self.ground.is_confirmed:  # The plane is the likelier to be wrong.
            return False
        place = thing.place if thing.name else triangulate(thing.glimpses, None, self.usual_range)
        return bool(plane.heights(place.centre) < -2 * np.sqrt(plane.normal @ place.covariance @ plane.normal))


def _places(thing: Thing, view: View) -> list[Fixation]:
    own = fixation_on(thing, view.key)
    wider = thing.name is None and thing.presence > 0 and WIDER * own.spread < WIDEST
    return [own, replace(own, spread=WIDER * own.spread)] if wider else [own]
