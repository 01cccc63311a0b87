"""Which objects, at which poses, a target may be: its codes at every roll against every column's templates."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from whatwhere.recognition.belief import Pose
from whatwhere.recognition.fast.column import Column
from whatwhere.recognition.fast.shared import shared
from whatwhere.recognition.fast.targets import Target

ROLLS = 16
MATCHES = 24  # Looked at for each proposal asked for.
DISTINCT = math.radians(22)  # Proposals of one object differ by at least this.
REPEAT_COST = 0.025  # In cosine, for each better proposal of the same object. It leaves room for other objects.


class Proposal(NamedTuple):
    """A guess."""

    name: str
    T_camera_surface: Pose
    likeness: float
    """The cosine between the codes."""


class TemplateIndex:
    """Every column's codes side by side: the whole views, and the close ones."""

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.columns, self._names = columns, list(columns)
        self.prototypes = np.concatenate([column.templates.prototypes for column in columns.values()])
        self._kinds = {}
        for close in (False, True):
            rows = [np.flatnonzero(column.templates.close == close) for column in columns.values()]
            codes = np.concatenate([c.templates.codes[own] for c, own in zip(columns.values(), rows, strict=True)])
            owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
            self._kinds[close] = torch.from_numpy(codes), owners, np.concatenate(rows)

    def propose(self, target: Target, count: int, margin: float) -> list[Proposal]:
        """Up to `count` distinct ones, whose likeness is within `margin` of the best."""
        kinds = (target.fixation, False), (target.suggested, False), (target.close, True)
        gazes = [(gaze, close) for gaze, close in kinds if gaze is not None and (close or gaze is not target.close)]
        fixations = [gaze.rolled(2 * math.pi * step / ROLLS) for gaze, _ in gazes for step in range(ROLLS)]
        queries = torch.from_numpy(shared().encode(target.crops(fixations))).split(ROLLS)
        matches: list[tuple[float, int, int, int]] = []  # Cosine, column, template and fixation.
        for at, (_, close) in enumerate(gazes):
            codes, owners, rows = self._kinds[close]
            cosines = queries[at] @ codes.T
            shortlist = cosines.amax(dim=0).topk(min(MATCHES * count, len(codes)), sorted=False).indices
            best = cosines[:, shortlist].flatten().topk(len(shortlist))
            rolls, found = np.divmod(best.indices.numpy(), len(shortlist))
            found = shortlist.numpy()[found]
            matches += zip(best.values.tolist(), owners[found].tolist(), rows[found], rolls + at * ROLLS, strict=True)
        matches.sort(reverse=True)

        ranked: list[tuple[float, Proposal]] = []
        taken: dict[int, np.ndarray] = {}
        least_trace, floor = 1 + 2 * math.cos(DISTINCT), matches[0][0] - margin
        for cosine, owner, row, roll in matches:
            others = taken.get(owner, np.empty((0, 9)))
            if (worth := cosine - REPEAT_COST * len(others) * 16 / count) < floor:
                continue
            templates = self.columns[self._names[owner]].templates
            rotation = (fixations[roll].R_camera_virtual @ templates.T_virtual_surface[row, :3, :3]).ravel()
            if not len(others) or (others @ rotation).max() < least_trace:
                taken[owner] = np.vstack([others, rotation])
                ranked.append((worth, Proposal(self._names[owner], templates.pose(row, fixations[roll]), cosine)))
                if len(ranked) >= count:
                    ranked = sorted(ranked, key=lambda entry: -entry[0])[:count]
                    floor = ranked[-1][0]
        return [proposal for _, proposal in ranked]
