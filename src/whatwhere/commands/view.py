"""`whatwhere view`."""

import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from whatwhere.commands.console import progress, say
from whatwhere.commands.reading import AS_STORED, ReadingOptions, open_recording
from whatwhere.errors import WhatwhereError

if TYPE_CHECKING:
    from whatwhere.report.viewer import Viewer
    from whatwhere.workspace.scene_map import Step

INSTALL = "pip install 'whatwhere[view]'"
MOST_FRAMES = 200
MOST_CLIP_NAMES = 5


@dataclass(frozen=True)
class View:
    """Show an exploration, or a recording's camera path, as a 3D page in the browser."""

    folder: Positional[Path]
    """A folder that `explore` wrote, or a recording with poses and intrinsics."""
    port: int | None = None
    """On 127.0.0.1. The default is 8080, or any free port if that is taken."""
    model: Path | None = None
    """For a recording: a folder that `train` wrote, whose depth and objects are shown as points."""
    clip: str | None = None
    """For a data set: the clip to show. The default is the first."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        with closing(self.serve()) as viewer, suppress(KeyboardInterrupt):
            say("Open this address in a browser. Ctrl-C stops the server.")
            print(viewer.url, flush=True)
            while True:
                time.sleep(3600)
        return 0

    def serve(self) -> "Viewer":
        """Read the input and start the server."""
        try:
            import viser  # noqa: F401
        except ImportError as error:
            raise WhatwhereError(f"The viewer needs the viser package: {INSTALL}") from error
        from whatwhere.report.viewer import Viewer
        from whatwhere.workspace.map_file import FILES, read_exploration

        # A video may lie beside a map, so only the folder and the map's own files stand for the exploration.
        folder = self.folder.parent if self.folder.name in FILES and self.folder.is_file() else self.folder
        if not any((folder / name).is_file() for name in FILES):
            return Viewer(*self._recording(), str(self.folder), self.port)
        if self.model is not None or self.clip is not None or self.reading != AS_STORED:
            raise WhatwhereError(
                f"{folder} holds an exploration. --model, --clip and reading options are for recordings."
            )
        exploration = read_exploration(folder)
        captions: list[str] = [step.status for step in exploration.steps[:-1]]
        captions.append(f"{exploration.status}. {exploration.reason}" if exploration.reason else exploration.status)
        return Viewer(exploration.steps, captions, str(folder), self.port)

    def _recording(self) -> tuple[list["Step"], list[str]]:
        from whatwhere.discovery.segmenter import Segmenter
        from whatwhere.report.exploration_shapes import spread
        from whatwhere.report.viewer_recording import frame_step

        clips = open_recording(self.folder, self.reading).clips
        clip = next((each for each in clips if self.clip in (None, each.name)), None)
        if clip is None:
            names = ", ".join(repr(each.name) for each in clips[:MOST_CLIP_NAMES])
            raise WhatwhereError(f"{self.folder} has no clip {self.clip!r}. Its clips begin with {names}.")
        frames = [frame for frame in clip.frames if frame.camera is not None and frame.T_world_camera is not None]
        if not frames:
            raise WhatwhereError(f"{self.folder} has no map.json, and no frame with a camera pose and intrinsics.")
        segmenter = None if self.model is None else Segmenter.load(self.model)
        if segmenter is not None and segmenter.config.still_camera:
            raise WhatwhereError(f"{self.model} learned from a still camera, so it has no depth to show.")
        frames = [frames[index] for index in spread(len(frames), MOST_FRAMES)]
        if len(clips) > 1 and self.clip is None:
            say(f"Showing the clip {clip.name!r}, the first of {len(clips)}. --clip chooses another.")
        if len(frames) < len(clip.frames):
            say(f"Showing {len(frames)} of {len(clip.frames)} frames, spread over those that have poses.")
        steps = []
        with progress("Loading", len(frames)) as advance:
            for frame in frames:
                steps.append(frame_step(frame, segmenter))
                advance()
        return steps, [f"frame {frame.name}" for frame in frames]
