"""The tf tree: the pose of any frame in any other, over time."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whatwhere.recordings.clip import LazySequence
from whatwhere.recordings.interpolation import interpolate
from whatwhere.recordings.poses import Matrices, has_pose, inverted, quaternion_poses
from whatwhere.recordings.reading import Reading


@dataclass
class Link:
    """The poses of a child frame in its parent."""

    parent: str
    label: str
    static: bool = False
    rows: list[tuple[float, ...]] = field(default_factory=list)
    """Time, position and xyzw quaternion."""

    def add(self, time: float, position: Any, rotation: Any) -> None:
        """Add one message's pose."""
        self.rows.append((time, position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w))

    def is_still(self) -> bool:
        """Whether one pose holds at all times. Older drivers repeat such a pose on /tf."""
        return self.static or all(row[1:] == self.rows[0][1:] for row in self.rows)

    def poses(self, reading: Reading) -> tuple[np.ndarray, Matrices]:
        """Times and matrices. A still link has one of each: the last that was published."""
        rows = np.array(self.rows[-1:] if self.is_still() else self.rows)
        if reading.skip_missing:  # Trackers publish a quaternion of zeros until they have a fix.
            rows[~rows[:, 4:].any(axis=1), 1:] = np.nan
        labels = LazySequence(lambda index: f"{self.label} at {rows[index, 0]:.3f} s", range(len(rows)))
        return rows[:, 0], quaternion_poses(rows[:, 1:], "xyzw", labels, allow_missing=reading.skip_missing)


Chain = list[tuple[Link, bool]]
"""Links to multiply in order, each with whether to invert it."""


def ancestors(tree: dict[str, Link], frame: str) -> list[str]:
    """The frame, its parent, and so on to the root. `tree` holds each frame's link to its parent."""
    frames = [frame]
    while frames[-1] in tree and tree[frames[-1]].parent not in frames:
        frames.append(tree[frames[-1]].parent)
    return frames


def find_chain(tree: dict[str, Link], base: str, tip: str) -> Chain | None:
    """The links that give `T_base_tip`, if the frames are connected."""
    up, down = ancestors(tree, base), ancestors(tree, tip)
    if (common := next((frame for frame in up if frame in down), None)) is None:
        return None
    rising = [(tree[frame], True) for frame in up[: up.index(common)]]
    return rising + [(tree[frame], False) for frame in reversed(down[: down.index(common)])]


def follow(chain: Chain, image_times: np.ndarray, reading: Reading) -> tuple[np.ndarray, Matrices]:
    """The chain's product whenever any of its links changes, or at the images' times if none does."""
    links = [link.poses(reading) for link, _ in chain]
    clocks = [clock for clock, _ in links if len(clock) > 1]
    times = np.unique(np.concatenate(clocks) if clocks else image_times + reading.time_shift)
    product = np.tile(np.eye(4), (len(times), 1, 1))
    for (_, invert), (clock, matrices) in zip(chain, links, strict=True):
        poses = matrices if len(clock) == 1 else interpolate(clock, matrices, times, reading.max_gap)
        product = product @ (inverted(poses) if invert else poses)
    known = has_pose(product)
    return (times[known], product[known]) if known.any() else (times, product)
