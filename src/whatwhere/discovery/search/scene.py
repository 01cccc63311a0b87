"""The search of one frame: the still world, then bodies for whatever it leaves unexplained."""

from dataclasses import dataclass, replace
from itertools import combinations

import cv2
import numpy as np
from jaxtyping import Float32, Integer, UInt8

from whatwhere.discovery.search.bodies import Body, Evidence, convincing, grow, merged, truly_moves
from whatwhere.discovery.search.fitting import Motion
from whatwhere.discovery.search.panels import Panels, completed
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.steadying import evened, steadied
from whatwhere.discovery.search.still import StillWorld, calibrate, sweep_still_world
from whatwhere.discovery.search.window import Window

SEED_RADIUS = 5
MOST_BODIES = 255
SURE_DEPTH = 0.02  # Deviation of a body's log depth at which its weight halves.
LEAST_DEPTH_WEIGHT = 0.2  # Of a body whose depth comes from where it meets the still world.
LEAST_BACKGROUND = 0.05  # Weight of background that nothing explains; most of it is aliasing or glare.
DOUBTED = 0.3  # Weight of background where the network saw an object and the search found no motion.


@dataclass(frozen=True)
class Guide:
    """What the network makes of the frame."""

    masks: Integer[np.ndarray, "h w"]
    object_odds: Float32[np.ndarray, "h w"]
    depth: Float32[np.ndarray, "h w"]


@dataclass(frozen=True)
class Scene:
    """What the search makes of the frame. Weights run from 0, where it cannot tell, to 1."""

    masks: UInt8[np.ndarray, "h w"]
    mask_weight: Float32[np.ndarray, "h w"]
    depth: Float32[np.ndarray, "h w"]
    depth_weight: Float32[np.ndarray, "h w"]
    motions: tuple[Motion, ...]
    gains: tuple[float, ...]
    """The mean error that each body removes from its region."""


def search_scene(
    window: Window, near: float, far: float, settings: SearchSettings, guide: Guide | None = None
) -> Scene:
    """Find depth and moving bodies in a frame whose still world lies between `near` and `far`."""
    prior = None if guide is None else guide.depth
    still = sweep_still_world(window, near, far, settings, prior)
    for correct in (evened, steadied):
        if corrected := correct(window, still.depth):
            window, still = corrected, sweep_still_world(corrected, near, far, settings, prior)
    window = calibrate(window, still.depth, settings)
    error, unexplained = (
        window.errors(window.projections(), window.pixels, still.depth[..., None], worse_side=side, shadow=shadow)[
            ..., 0
        ]
        for side, shadow in ((settings.worse_side, settings.shadow), (settings.seed_worse_side, settings.seed_shadow))
    )
    odds = np.zeros_like(error) if guide is None else guide.object_odds
    evidence = Evidence(window, settings, still.depth, error, odds)
    bodies = []
    if guide is not None:
        areas = np.bincount(guide.masks.ravel())
        proposals = [guide.masks == n for n in range(1, len(areas)) if areas[n] >= settings.least_area // 2]
        bodies = [body for proposal in proposals if (body := grow(evidence, proposal, proposed=True))]
    bodies = _merge_all(evidence, _explain_rest(evidence, bodies, unexplained))
    moving = _moving_wholes(evidence, bodies, unexplained) if bodies else []
    return _assign(evidence, still, moving[:MOST_BODIES], unexplained)


def _moving_wholes(evidence: Evidence, bodies: list[Body], unexplained: Float32[np.ndarray, "h w"]) -> list[Body]:
    """The bodies that truly move, with their plain panels. What may move is marked in `unexplained`."""
    panels, moving = Panels.of(evidence.window), []
    for body in bodies:
        whole, doubtful = completed(evidence, panels, body)
        if truly_moves(evidence, body) or (whole is not body and truly_moves(evidence, whole)):
            moving.append(whole)
            unexplained[doubtful] = 1
        else:  # It may be a slow object all the same, so it must not be taught as background.
            unexplained[whole.box][whole.mask] = 1
    return _merge_all(evidence, moving) if any(body.panels is not None for body in moving) else moving


def _explain_rest(evidence: Evidence, bodies: list[Body], unexplained: Float32[np.ndarray, "h w"]) -> list[Body]:
    """Add a body at the worst unexplained place, again and again."""
    settings, bodies = evidence.settings, list(bodies)
    left, untried = evidence.still_error.copy(), np.ones(evidence.still_error.shape, np.uint8)

    def account_for(body: Body) -> None:
        left[body.box] = np.where(body.mask, body.error, left[body.box])
        rim = cv2.dilate(body.mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool) & ~body.mask
        untried[body.box][rim] = 0

    for body in bodies:
        account_for(body)
    failures = 0
    while failures < settings.failures:
        _, peak, _, place = cv2.minMaxLoc(cv2.GaussianBlur(np.minimum(left, unexplained) * untried, (9, 9), 2.0))
        if peak < settings.seed_error:
            break
        disc = cv2.circle(np.zeros_like(untried), place, SEED_RADIUS, (1,), cv2.FILLED).view(bool)
        seed = disc & (untried > 0) & (left >= 0.75 * settings.seed_error)
        untried[disc] = 0
        found = grow(evidence, seed, proposed=False) if np.count_nonzero(seed) >= settings.least_area // 2 else None
        if found is not None and convincing(replace(evidence, still_error=left), found, leniency=0.5):
            bodies.append(found)
            account_for(found)
        else:
            failures += 1
    return bodies


def _merge_all(evidence: Evidence, bodies: list[Body]) -> list[Body]:
    bodies = sorted(bodies, key=lambda body: -np.count_nonzero(body.mask))
    slots: list[Body | None] = list(bodies)
    for first, second in combinations(range(len(slots)), 2):
        large, small = slots[first], slots[second]
        if large is not None and small is not None and (both := merged(evidence, large, small)):
            slots[first], slots[second] = both, None
    return [body for body in slots if body is not None]


def _assign(
    evidence: Evidence, still: StillWorld, bodies: list[Body], unexplained: Float32[np.ndarray, "h w"]
) -> Scene:
    """Give each pixel to the hypothesis that leads there, and weigh it by how clearly."""
    settings, shape = evidence.settings, still.depth.shape
    masks, lead = np.zeros(shape, np.uint8), np.full(shape, -1, np.float32)
    best = np.full(shape, -np.inf, np.float32)
    depth, depth_weight = still.depth.copy(), still.confidence.copy()
    for number, body in enumerate(bodies, start=1):
        wins = body.mask & (body.own_lead > best[body.box])
        best[body.box][wins] = body.own_lead[wins]
        masks[body.box][wins] = number
        depth[body.box][wins] = body.depth[wins]
        sure = 1 / (1 + (body.fit.depth_deviation / SURE_DEPTH) ** 2)
        depth_weight[body.box][wins] = max(sure, LEAST_DEPTH_WEIGHT)
        lead[body.box] = np.where(wins | (masks[body.box] == 0), np.maximum(body.lead, lead[body.box]), lead[body.box])
    weight = np.clip(np.abs(lead) / settings.clear_margin, 0, 1)
    background = masks == 0
    # Error that nothing explains may be an object that the search missed.
    explained = np.clip(2 - cv2.GaussianBlur(unexplained, (7, 7), 1.5) / settings.seed_error, 0, 1)
    beside_body = cv2.dilate(masks, np.ones((5, 5), np.uint8)) > 0
    doubt = np.where(evidence.object_odds > 0, DOUBTED, 1) * np.maximum(explained, LEAST_BACKGROUND)
    weight = np.where(beside_body, weight, np.minimum(weight, doubt)).astype(np.float32)
    depth_weight[background] *= explained[background]
    motions, gains = tuple(body.fit.motion for body in bodies), tuple(body.gain(evidence) for body in bodies)
    return Scene(masks, weight, depth, depth_weight, motions, gains)
