"""`whatwhere recognize`."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from whatwhere.commands.reading import AS_STORED, ReadingOptions, open_recording


@dataclass(frozen=True)
class Recognize:
    """Name and pose the likeliest object in each image. Evidence adds up over a recording that has poses."""

    input: Positional[Path]
    """An image, a folder of images, a video or a recording."""
    library: Path
    """A folder that `teach` wrote to."""
    camera: Path | None = None
    """A transforms.json with the intrinsics of images that have none. Without intrinsics there are no poses."""
    alone: bool = False
    """Take each frame of a recording alone, as when its object moves or changes."""
    no_masks: bool = False
    """Ignore a recording's masks."""
    seed: int = 0
    """For the sampling of next views."""
    json: bool = False
    """Print a line of JSON for each image."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        try:
            for line in self._lines():
                print(line, flush=True)
        except BrokenPipeError:  # The reader, such as `head`, has had enough. Python flushes once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0

    def _lines(self) -> Iterator[str]:
        from whatwhere.commands.objects import CameraFile, belief_json, belief_text, shown
        from whatwhere.recognition.agent import Agent
        from whatwhere.recognition.library import Library
        from whatwhere.recordings.images import IMAGE_SUFFIXES
        from whatwhere.recordings.recorded_camera import mask_of

        recording, library = open_recording(self.input, self.reading), Library(self.library)
        lenses = None if self.camera is None else CameraFile(self.camera)
        paths = self.input.iterdir() if self.input.is_dir() else [self.input]
        images = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
        files = {path.stem: path for path in images}
        for clip in recording.clips:
            plain = clip.transforms is None and len(files) == len(images)
            together = Agent(library, seed=self.seed)
            for given in clip.frames:
                frame = given
                if lenses is not None and given.camera is None:
                    frame = lenses.lend(given, files.get(given.name) if plain else None)
                joins = not self.alone and frame.camera is not None and frame.T_world_camera is not None
                agent = together if joins else Agent(library, seed=self.seed)
                mask = None if self.no_masks else mask_of(frame)
                belief = agent.observe(frame.load(), frame.camera, frame.T_world_camera, mask)
                name = f"{clip.name}/{frame.name}" if clip.name else frame.name
                if self.json:
                    yield json.dumps({"image": name} | belief_json(belief))
                else:
                    yield f"{shown(name)}  {belief_text(belief)}"
