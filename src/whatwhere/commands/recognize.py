"""`whatwhere recognize`."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from whatwhere.commands.console import counted, say
from whatwhere.commands.reading import AS_STORED, ReadingOptions, open_recording
from whatwhere.errors import WhatwhereError

if TYPE_CHECKING:
    from whatwhere.exports.bop import BopFile
    from whatwhere.recognition.library import Library
    from whatwhere.recordings.recording import Recording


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
    bop: Path | None = None
    """Write every object's pose to this CSV file, in the format of the BOP benchmark's results."""
    overwrite: bool = False
    """Replace that file. Inputs are never replaced."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        from whatwhere.recognition.library import Library

        recording, library = open_recording(self.input, self.reading), Library(self.library)
        with ExitStack() as stack:
            poses = None if self.bop is None else stack.enter_context(self._bop_file(self.bop, recording, library))
            for line in self._lines(recording, library, poses):
                try:
                    print(line, flush=True)
                except BrokenPipeError:  # The reader, such as `head`, has had enough. Python flushes again as it exits.
                    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                    if poses is None:
                        break
        if poses is not None:
            say(f"Wrote {counted(poses.poses, 'pose')} to {self.bop}.")
        return 0

    def _bop_file(self, path: Path, recording: "Recording", library: "Library") -> "BopFile":
        from whatwhere.commands.files import check_paths
        from whatwhere.commands.objects import shown
        from whatwhere.exports.bop import BopFile, number_in, object_ids

        if self.camera is None and all(clip.frames[0].camera is None for clip in recording.clips):
            raise WhatwhereError(f"{self.input} has no intrinsics, so there are no poses for --bop. Give --camera.")
        if any(library.entry(name).recipe == "paper" for name in library.names[:1]):
            raise WhatwhereError("The paper recipe gives no object poses, so there are none for --bop.")
        given = [self.input, *(Path(file) for file in (self.camera, self.reading.poses) if file is not None)]
        check_paths(given, recording, [path], overwrite=self.overwrite)
        ids = object_ids(library.names)
        if chosen := [f"{number} is {shown(name)}" for name, number in ids.items() if number_in(name) is None]:
            say(f"Objects named like obj_000005 keep their number as obj_id. Of the others, {', '.join(chosen)}.")
        return BopFile(path, ids)

    def _lines(self, recording: "Recording", library: "Library", poses: "BopFile | None") -> Iterator[str]:
        from whatwhere.commands.objects import CameraFile, belief_json, belief_text, shown
        from whatwhere.exports.bop import image_ids, scene_ids
        from whatwhere.exports.stored import stored_belief
        from whatwhere.recognition.agent import Agent
        from whatwhere.recordings.images import IMAGE_SUFFIXES
        from whatwhere.recordings.recorded_camera import mask_of

        lenses = None if self.camera is None else CameraFile(self.camera)
        paths = self.input.iterdir() if self.input.is_dir() else [self.input]
        images = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
        files = {path.stem: path for path in images}
        for clip, scene_id in zip(recording.clips, scene_ids(recording.clips), strict=True):
            plain = clip.transforms is None and len(files) == len(images)
            together = Agent(library, seed=self.seed)
            for given, image_id in zip(clip.frames, image_ids(clip), strict=True):
                frame = given
                if lenses is not None and given.camera is None:
                    frame = lenses.lend(given, files.get(given.name) if plain else None)
                joins = not self.alone and frame.camera is not None and frame.T_world_camera is not None
                agent = together if joins else Agent(library, seed=self.seed)
                mask = None if self.no_masks else mask_of(frame)
                image, start = frame.load(), time.perf_counter()
                belief = stored_belief(agent.observe(image, frame.camera, frame.T_world_camera, mask), frame.lens)
                if poses is not None:
                    poses.add(scene_id, image_id, belief, time.perf_counter() - start)
                name = f"{clip.name}/{frame.name}" if clip.name else frame.name
                if self.json:
                    yield json.dumps({"image": name} | belief_json(belief))
                else:
                    yield f"{shown(name)}  {belief_text(belief)}"
