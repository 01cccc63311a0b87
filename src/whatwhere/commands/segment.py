"""`whatwhere segment`."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from tyro.conf import Positional

from whatwhere.commands.console import progress, say
from whatwhere.commands.reading import AS_STORED, ReadingOptions, open_recording

BATCH = 4  # Frames; more would overflow the cache.
SUFFIXES = (".masks.png", ".depth.npy", ".json", ".overlay.png")


@dataclass(frozen=True)
class Segment:
    """Find object masks, depth and 3D positions in each image alone."""

    input: Positional[Path]
    """An image, a folder of images, a video or a recording."""
    out: Path
    """Gets STEM.masks.png, STEM.depth.npy, STEM.json and STEM.overlay.png for each frame."""
    model: Path | None = None
    """A folder that `train` wrote. The default is a sample that knows only the built-in rooms."""
    overwrite: bool = False
    """Replace earlier results. Inputs are never replaced."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        import numpy as np

        from whatwhere.commands import files
        from whatwhere.commands.workers import in_parallel
        from whatwhere.recordings.images import write_image
        from whatwhere.recordings.recording import Clip, Frame
        from whatwhere.report.pictures import overlay

        recording = open_recording(self.input, self.reading)
        files.check_results(self.input, recording, self.out, SUFFIXES, overwrite=self.overwrite)
        segmenter = files.open_segmenter(self.model)

        def segment(frames: list[tuple[Clip, Frame]], images: list[np.ndarray]) -> list[bool]:
            sights = segmenter.look_at_all(images, [frame.camera for _, frame in frames])
            for (clip, frame), image, sight in zip(frames, images, sights, strict=True):
                found = sight.segmentation()
                masks, depth, listing, picture = (files.result_path(self.out, clip, frame, end) for end in SUFFIXES)
                masks.parent.mkdir(parents=True, exist_ok=True)
                files.write_masks(masks, found)
                if found.depth is not None:
                    np.save(depth, found.depth)
                files.write_json(listing, {"objects": [files.object_json(each) for each in found.objects]})
                write_image(picture, overlay(image, found.masks))
            return [segmenter.knows_view(sight.camera) for sight in sights]

        frames = [(clip, frame) for clip in recording.clips for frame in clip.frames]
        batches = (frames[first : first + BATCH] for first in range(0, len(frames), BATCH))
        # Frames are loaded here, in order, so that a video is decoded once.
        jobs = (partial(segment, batch, [frame.load() for _, frame in batch]) for batch in batches)
        other_views = 0
        with progress("Segmenting", recording.frame_count) as advance:
            for known in chain.from_iterable(in_parallel(jobs)):
                other_views += not known
                advance()
        say(f"Wrote the results of {recording.frame_count} frames to {self.out}.")
        if other_views:
            say(
                f"{other_views} of them have another shape or field of view than the model trained on, so their depth "
                "and positions are rough. Train on this camera's own recordings."
            )
        return 0
