"""Plain parts of a body, such as a lorry's side: only their outlines show how they move."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Bool, Float, Integer

from whatwhere.discovery.search.bodies import Body, Evidence, regrow
from whatwhere.discovery.search.fitting import spread_out
from whatwhere.discovery.search.window import Window
from whatwhere.geometry.sweep import DARKEST_SHADOW

PLAIN_STEP = 0.6  # Share of the plain places' tolerance by which neighbours within a panel may differ.
LEAST_PANEL = 10  # Pixels...
PANEL_SHARES = (0.02, 12.0)  # ...and the range of its area over the body's.
OUTLINE_PIXELS = 400  # That one round compares.
DEPTHS = np.exp(np.linspace(-0.5, 0.5, 8))  # Times the body's.
IDLE_PIXELS = 4  # Counted into every outline with no gain, so that a short one proves little.
ROUNDS = 3
SAME_HUE = 0.04  # Share of its brightness by which a shadow's colour may differ from that of its dimmed ground.
NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Panels:
    """A frame's plain regions, numbered from 1."""

    numbers: Integer[np.ndarray, "h w"]
    areas: Integer[np.ndarray, " n"]
    cut: Integer[np.ndarray, " n"]
    """How many of the panel's pixels lie on the frame's border."""
    shadowy: Bool[np.ndarray, " n"]
    """Most of what surrounds the panel has its colour, only brighter."""
    outline: Integer[np.ndarray, " m"]
    """Flat indices of the pixels along panels' edges. One that lies between two comes twice..."""
    owners: Integer[np.ndarray, " m"]
    """...once for each."""

    @classmethod
    def of(cls, window: Window) -> "Panels":
        image, (height, width) = window.image, window.image.shape[:2]
        # Pixels lie at the even places of this grid, and the links between them at the odd ones.
        grid, most = np.zeros((2 * height - 1, 2 * width - 1), np.uint8), PLAIN_STEP * window.tolerance.min()
        grid[::2, ::2] = 1
        grid[::2, 1::2] = cv2.transform(cv2.absdiff(image[:, 1:], image[:, :-1]), np.ones((1, 3))) < 3 * most
        grid[1::2, ::2] = cv2.transform(cv2.absdiff(image[1:], image[:-1]), np.ones((1, 3))) < 3 * most
        regions = cv2.connectedComponents(grid, connectivity=4)[1][::2, ::2].astype(np.intp)
        large = np.bincount(regions.ravel()) >= LEAST_PANEL
        numbers = (np.cumsum(large) * large).astype(np.int16)[regions]
        areas = np.bincount(numbers.ravel())
        highest, lowest = _around(numbers, 1)
        edge = np.flatnonzero(highest != cv2.erode(numbers, NEIGHBOURS))
        second = edge[highest.flat[edge] != lowest.flat[edge]]
        owners = np.concatenate([highest.flat[edge], lowest.flat[second]])
        cut = np.bincount(np.concatenate([*numbers[[0, -1]], *numbers.T[[0, -1]]]), minlength=len(areas))
        return cls(numbers, areas, cut, _shadowy(image, numbers, areas), np.concatenate([edge, second]), owners)


def _around(numbers: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The highest and the lowest panel within `reach` pixels of each; 0 where there is none."""
    flipped = np.where(numbers > 0, numbers.max() + 1 - numbers, 0).astype(numbers.dtype)
    highest, lowest = (cv2.dilate(each, NEIGHBOURS, iterations=reach) for each in (numbers, flipped))
    return highest, np.where(lowest > 0, numbers.max() + 1 - lowest, 0)


def _shadowy(image: np.ndarray, numbers: np.ndarray, areas: np.ndarray) -> np.ndarray:
    sums = np.column_stack([np.bincount(numbers.ravel(), channel.ravel()) for channel in cv2.split(image)])
    colours = sums / np.maximum(areas, 1)[:, None] + 1
    own = np.tile(numbers.ravel(), 2).astype(np.int32)
    other = np.concatenate([beside.ravel() for beside in _around(numbers, 2)])
    pairs, lengths = np.unique((own * len(areas) + other)[(own > 0) & (own != other)], return_counts=True)
    dark, light = np.concatenate([np.divmod(pairs, len(areas)), np.divmod(pairs, len(areas))[::-1]], axis=1)
    dimming = colours[dark].sum(1) / colours[light].sum(1)
    off = np.abs(colours[dark] - dimming[:, None] * colours[light]).sum(1) / colours[dark].sum(1)
    lit = (dimming > DARKEST_SHADOW) & (dimming < 1) & (off < SAME_HUE) & (areas[light] > areas[dark])
    brighter, total = (np.bincount(dark, np.tile(lengths, 2) * counted, len(areas)) for counted in (lit, 1))
    return brighter > total / 3


def completed(evidence: Evidence, panels: Panels, body: Body) -> tuple[Body, Bool[np.ndarray, "h w"]]:
    """The body with the panels that move with it, and the pixels of those that may or may not."""
    shape, settings = panels.numbers.shape, evidence.settings
    joined = np.zeros(len(panels.areas), bool)
    for _ in range(ROUNDS):
        mask = body.paste(body.mask, shape)
        leads = _leads(evidence, panels, body, mask)
        if not (new := (leads > 0) & ~joined).any():
            break
        joined |= new
        start = replace(body, panels=joined[panels.numbers])
        grown = regrow(evidence, start, mask | joined[panels.numbers], body.paste(body.depth, shape, body.fit.depth))
        if not grown.mask.any():
            break
        body = grown
    return body, (leads > -settings.panel_doubt)[panels.numbers]


def _leads(evidence: Evidence, panels: Panels, body: Body, mask: np.ndarray) -> Float[np.ndarray, " n"]:
    """By how much the body beats the still world on the outline of each panel that it touches and lacks."""
    window, settings, count = evidence.window, evidence.settings, len(panels.areas)
    shared = cv2.dilate(mask.view(np.uint8), NEIGHBOURS).view(bool).flat[panels.outline]
    lengths = np.maximum(np.bincount(panels.owners, minlength=count), 1)
    enclosed, shares = np.bincount(panels.owners, shared, count) / lengths, panels.areas / np.count_nonzero(mask)
    lacking = np.bincount(panels.numbers[mask], minlength=count) < 0.9 * panels.areas
    wanted = (enclosed > 0) & lacking & (shares > PANEL_SHARES[0]) & (shares < PANEL_SHARES[1]) & ~panels.shadowy
    # The edge that it shares with the body moves with the body, whichever side owns it.
    free = np.flatnonzero(wanted[panels.owners] & ~shared)
    free = free[spread_out(len(free), OUTLINE_PIXELS)]
    gains = np.zeros(count)
    if len(free):
        places, owners = panels.outline[free], panels.owners[free]
        projections = window.projections(body.fit.motion.poses(window.steps))
        pixels = window.pixels.reshape(-1, 2)[places]
        errors = window.errors(projections, pixels, body.fit.depth * DEPTHS, worse_side=settings.worse_side)
        # Half at one depth for the panel and half at each pixel's best, as a slanted panel lies between those.
        flat = np.min([np.bincount(owners, plane, count) for plane in errors.T], axis=0)
        gains = np.bincount(owners, evidence.still_error.flat[places] - errors.min(1) / 2, count) - flat / 2
        gains /= np.bincount(owners, minlength=count) + IDLE_PIXELS
    cut = panels.cut / (panels.cut + lengths / 2)  # An outline is two pixels wide.
    bias = settings.panel_bias + settings.small_panel_bias / np.sqrt(panels.areas + 1) + settings.cut_panel_bias * cut
    return np.where(wanted, gains + settings.enclosure * enclosed - bias, -np.inf)
