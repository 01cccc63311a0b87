"""A recording as a camera that an agent can move."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recordings.clip import Frame
from whatwhere.recordings.observation import Observation
from whatwhere.recordings.recording import Recording


class RecordedCamera:
    """Jumps to the frame nearest to each pose asked for. Give its `views` to `Limits`."""

    def __init__(self, source: Recording | Sequence[Frame], start: int = 0, *, masks: bool = False) -> None:
        """Frames without intrinsics or a pose are left out. With `masks`, looks carry the frames' masks."""
        if isinstance(source, Recording):
            if len(source.clips) != 1:
                raise WhatwhereError(f"The recording has {len(source.clips)} clips, each with its own world. Name one.")
            source = source.clips[0].frames
        self.frames = [frame for frame in source if frame.camera is not None and frame.T_world_camera is not None]
        if not self.frames:
            raise WhatwhereError("To move through a recording, its frames need intrinsics and camera poses.")
        if not 0 <= start < len(self.frames):
            raise WhatwhereError(f"Cannot start at frame {start}: the posed frames are 0 to {len(self.frames) - 1}.")
        self.index, self._masks = start, masks
        self.views: Float[np.ndarray, "n 4 4"] = np.array([frame.T_world_camera for frame in self.frames])
        positions = self.views[:, :3, 3]
        # A shift by the path's own radius counts as much as a turn of one radian, in any units.
        self._radius = float(np.linalg.norm(positions - positions.mean(axis=0), axis=1).mean()) or 1.0

    def look(self) -> Observation:
        """The current frame."""
        frame = self.frames[self.index]
        return Observation(frame.load(), frame.camera, frame.T_world_camera, mask_of(frame) if self._masks else None)

    def move_to(self, T_world_camera: Float[np.ndarray, "4 4"]) -> None:
        """Go to the nearest frame."""
        shifts = np.linalg.norm(self.views[:, :3, 3] - T_world_camera[:3, 3], axis=1)
        self.index = int(np.hypot(shifts / self._radius, turn_between(self.views, T_world_camera)).argmin())


def mask_of(frame: Frame) -> np.ndarray | None:
    """A frame's mask of the object, if it has one that is not empty."""
    mask = None if frame.load_mask is None else frame.load_mask()
    return mask if mask is not None and mask.any() else None
