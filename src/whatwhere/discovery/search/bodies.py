"""Growing a moving body from a few pixels to the whole region that its motion explains."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Bool, Float32

from whatwhere.discovery.search.fitting import Fit, fit_motion, refit, spread_out
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.smoothing import colour_log_odds, smooth_within_edges
from whatwhere.discovery.search.window import Window
from whatwhere.geometry.sweep import best_planes

RELIEF = np.linspace(-1, 1, 8, dtype=np.float32)  # Depths tried through a body, in radii.
RELIEF_STEP, RELIEF_JUMP = 0.3, 1.0
MARGIN = 7  # Pixels around a region into which it may grow in one round.
MOST_ODDS = 3.0
MOST_NETWORK_ODDS = 4.0
PANEL_LEAD = 0.15  # More than the network can take away.
PATH_PIXELS = 15
STILL_GUESSES = np.linspace(0, 3, 48)  # Inverse depths of a still point, in units of the body's.
CLEAR_DEPARTURE = 2.5  # Pixels; to stray further proves no more.
RING = np.ones((7, 7), np.uint8)

Box = tuple[slice, slice]


@dataclass(frozen=True)
class Evidence:
    """What a body is weighed against."""

    window: Window
    settings: SearchSettings
    still_depth: Float32[np.ndarray, "h w"]
    still_error: Float32[np.ndarray, "h w"]
    object_odds: Float32[np.ndarray, "h w"]
    """The network's log odds that each pixel lies on an object; zeros before it has learned."""


@dataclass(frozen=True)
class Body:
    """A motion and the pixels that it claims. The maps cover `box` alone."""

    fit: Fit
    box: Box
    mask: Bool[np.ndarray, "h w"]
    depth: Float32[np.ndarray, "h w"]
    error: Float32[np.ndarray, "h w"]
    lead: Float32[np.ndarray, "h w"]
    """By how much, all evidence counted, the body beats the still world."""
    own_lead: Float32[np.ndarray, "h w"]
    """The same without the network, which may have taken two bodies for one."""
    proposal: Bool[np.ndarray, "full_h full_w"] | None
    panels: Bool[np.ndarray, "full_h full_w"] | None
    """Plain regions whose outlines move with it."""

    def gain(self, evidence: Evidence) -> float:
        """The mean error that the body removes from its pixels. Those of panels show no motion, and do not count."""
        telling = self.mask if self.panels is None else self.mask & ~self.panels[self.box]
        return float((evidence.still_error[self.box] - self.error)[telling].sum() / max(np.count_nonzero(telling), 1))

    def paste(self, values: np.ndarray, shape: tuple[int, ...], outside: float = 0) -> np.ndarray:
        full = np.full(shape, outside, values.dtype)
        full[self.box] = values
        return full


def box_around(mask: Bool[np.ndarray, "h w"], margin: int) -> Box:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    margin += min(width, height) // 4
    return slice(max(y - margin, 0), y + height + margin), slice(max(x - margin, 0), x + width + margin)


def contact_depth(evidence: Evidence, region: Bool[np.ndarray, "h w"]) -> float:
    """The depth at which a body would meet the still world around it; a steady camera gives no other clue."""
    ring = cv2.dilate(region.view(np.uint8), RING).view(bool) & ~region
    explained = ring & (evidence.still_error < evidence.settings.seed_error)
    depths = np.sort(evidence.still_depth[explained if explained.any() else region])
    return float(depths[len(depths) // 6])


def claim(
    evidence: Evidence,
    fit: Fit,
    region: Bool[np.ndarray, "h w"],
    proposal: np.ndarray | None,
    panels: np.ndarray | None = None,
) -> Body:
    """The pixels in and around `region` that a motion explains better than the still world does."""
    window, settings, box = evidence.window, evidence.settings, box_around(region, MARGIN)
    pixels, image = np.ascontiguousarray(window.pixels[box]), np.ascontiguousarray(window.image[box])
    projections = window.projections(fit.motion.poses(window.steps))
    relief = RELIEF * np.float32(min(max(fit.radius, 0.1), 0.5))
    errors = window.errors(projections, pixels, fit.depth * np.exp(relief), worse_side=settings.worse_side)
    errors += 0.03 * np.abs(RELIEF)  # A plain surface matches at every depth, and should stay near the middle.
    planes = cv2.medianBlur(best_planes(errors, RELIEF_STEP, RELIEF_JUMP), 3)
    depth = fit.depth * np.exp(relief[0] + planes * (relief[1] - relief[0]))
    error = window.errors(projections, pixels, depth[..., None], worse_side=settings.worse_side, shadow=settings.shadow)
    error = error[..., 0]

    gain = evidence.still_error[box] - error
    edge = settings.smoothing_edge * float(window.tolerance[box].min())
    lead = smooth_within_edges(gain, image, settings.smoothing, edge)
    lead = 0.5 * (lead + cv2.GaussianBlur(lead, (5, 5), 1.0)) - np.float32(settings.still_bias)
    prior = np.zeros_like(lead)
    if proposal is not None:
        odds = np.clip(evidence.object_odds[box], -MOST_NETWORK_ODDS, MOST_NETWORK_ODDS)
        prior = np.float32(settings.network_weight) * np.where(proposal[box], odds, np.minimum(odds, 0))
    if panels is not None:
        seamless = cv2.morphologyEx(panels[box].view(np.uint8), cv2.MORPH_CLOSE, RING[:3, :3]).view(bool)
        np.maximum(lead, PANEL_LEAD, out=lead, where=seamless)
    mask = _connected(lead + prior > 0, region[box])
    colours = np.clip(colour_log_odds(image, mask), -MOST_ODDS, MOST_ODDS)
    lead += np.float32(settings.colour_weight) * cv2.GaussianBlur(colours, (3, 3), 0.6)
    return Body(fit, box, _connected(lead + prior > 0, region[box]), depth, error, lead + prior, lead, proposal, panels)


def _connected(mask: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The parts of `mask` that hold most of its overlap with `region`."""
    count, parts = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    overlap = np.bincount(parts[region], minlength=count)
    overlap[0] = 0
    return np.asarray((overlap > overlap.max() / 8)[parts])


def regrow(evidence: Evidence, body: Body, region: Bool[np.ndarray, "h w"], depth: np.ndarray) -> Body:
    """Refit a body's motion to `region`, whose pixels lie at `depth`, and claim again."""
    window = evidence.window
    pixels = window.pixels[region]
    few = spread_out(len(pixels), evidence.settings.fit_pixels)
    depths = depth[region][few].astype(np.float64)
    fit = refit(window, pixels[few], depths, body.fit.motion, contact_depth(evidence, region))
    return claim(evidence, fit, region, body.proposal, body.panels)


def grow(evidence: Evidence, seed: Bool[np.ndarray, "h w"], *, proposed: bool) -> Body | None:
    """The body that holds the seed's pixels, or None if no motion explains them clearly."""
    settings = evidence.settings
    fit = fit_motion(evidence.window, evidence.window.pixels[seed], contact_depth(evidence, seed), settings)
    body, area = claim(evidence, fit, seed, seed if proposed else None), np.count_nonzero(seed)
    for _ in range(settings.growths):
        if not convincing(evidence, body, leniency=0.5):
            return None
        region = body.paste(body.mask, seed.shape)
        body = regrow(evidence, body, region, body.paste(body.depth, seed.shape))
        area, before = np.count_nonzero(body.mask), np.count_nonzero(region)
        if area < 1.15 * before:
            break
    return body if convincing(evidence, body) else None


def convincing(evidence: Evidence, body: Body, leniency: float = 1.0) -> bool:
    """Does the body remove enough of the error that the still world leaves in its region?"""
    settings, area = evidence.settings, np.count_nonzero(body.mask)
    leniency *= 1.0 if body.proposal is None else settings.proposed_discount
    before = float(evidence.still_error[body.box][body.mask].sum())
    gain = before - float(body.error[body.mask].sum())
    needed = max(settings.least_gain * area, settings.least_share * before, settings.least_total)
    return bool(area >= settings.least_area * leniency and gain >= needed * leniency)


def truly_moves(evidence: Evidence, body: Body) -> bool:
    """Does the body leave every path that a still point could take, by enough to go with the error that it removes?

    Lens distortion, blur and pose errors let a slight motion beat the still world by a little in any real video.
    """
    window, settings = evidence.window, evidence.settings
    few = spread_out(int(body.mask.sum()), PATH_PIXELS)
    points = np.ones((4, len(few)))
    points[:2], points[3] = window.pixels[body.box][body.mask][few].T + 0.5, 1 / body.depth[body.mask][few]
    moving, still = window.projections(body.fit.motion.poses(window.steps)) @ points, window.projections()
    paths = still[..., :3] @ points[:3] + still[..., 3:] * (STILL_GUESSES[:, None, None, None] / body.fit.depth)
    apart = paths[:, :, :2] / paths[:, :, 2:] - moving[:, :2] / moving[:, 2:]
    departure = np.median(np.sqrt((apart**2).sum(axis=2).mean(axis=1)).min(axis=0))
    needed = settings.least_departure * (1.0 if body.proposal is None else settings.proposed_departure)
    return bool(body.gain(evidence) * min(departure, CLEAR_DEPARTURE) >= needed)


def merged(evidence: Evidence, large: Body, small: Body) -> Body | None:
    """The two as one body, if they touch and one motion explains each nearly as well as its own."""
    shape = evidence.still_error.shape
    first, second = large.paste(large.mask, shape), small.paste(small.mask, shape)
    if not cv2.dilate(first.view(np.uint8), RING[:5, :5]).view(bool)[second].any():
        return None
    start = replace(large, proposal=_either(large.proposal, small.proposal), panels=_either(large.panels, small.panels))
    depth = large.paste(large.depth, shape, large.fit.depth)
    both = regrow(evidence, start, first | second, depth)
    error = both.paste(both.error, shape, 1.0)
    for body, mask in ((large, first), (small, second)):
        if (error[mask] - body.error[body.mask]).mean() > evidence.settings.merge_loss:
            return None
    return both if both.mask.any() else None


def _either(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return second if first is None else first if second is None else first | second
