"""The work of `segment`: a stream of frames through the network, the tracker and the files.

The network and each frame's own files take most of the time, and run on every core. The tracker between them and
the exports after them need the frames in order.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from whatwhere.commands import files
from whatwhere.commands.console import counted, progress, say
from whatwhere.commands.reading import open_recording
from whatwhere.commands.workers import in_parallel
from whatwhere.discovery.segmentation import Segmentation
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.errors import WhatwhereError
from whatwhere.exports.cloud import NO_DEPTH, CloudFile
from whatwhere.exports.coco import CocoFile
from whatwhere.exports.mot import MotFile
from whatwhere.exports.stored import stored_picture, stored_segmentation
from whatwhere.exports.video import VideoFile, frame_rate
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Clip, Frame, Recording
from whatwhere.report.pictures import Picture, overlay

if TYPE_CHECKING:
    from whatwhere.commands.segment import Segment

BATCH = 4  # Frames; more would overflow the cache...
BATCH_PIXELS = 2**18  # ...and large ones go singly, so that few are in memory.
HIDDEN_SECONDS = 1.5  # At a high frame rate, the tracker waits at least this long for a hidden object.
SUFFIXES = (".masks.png", ".depth.npy", ".json", ".overlay.png")
TRACKS, COCO, CLOUD, VIDEO = "tracks.txt", "coco.json", "cloud.ply", "overlay.mp4"


@dataclass(frozen=True, eq=False)
class Loaded:
    """One frame's pixels."""

    clip: Clip
    index: int
    frame: Frame
    image: Picture
    """Without distortion, as the model sees it."""
    stored: Picture


@dataclass(frozen=True, eq=False)
class Seen:
    """What the model finds in a frame's pinhole image."""

    source: Loaded
    found: Segmentation
    camera: Camera
    """At the model's working size."""


@dataclass(frozen=True, eq=False)
class Written:
    """What a frame's files hold, in its stored pixels."""

    seen: Seen
    found: Segmentation
    picture: Picture


def segment(options: "Segment") -> None:
    """Check what would be written, then write it."""
    recording, out = open_recording(options.input, options.reading), options.out
    wanted = [name for name, asked in ((TRACKS, options.track), (CLOUD, options.ply), (VIDEO, options.video)) if asked]
    exports = [out / clip.name / name for clip in recording.clips for name in wanted] + [out / COCO] * options.coco
    files.check_results(options.input, recording, out, SUFFIXES, exports, overwrite=options.overwrite)
    segmenter = files.open_segmenter(options.model)
    if options.ply and segmenter.config.still_camera:
        raise WhatwhereError(NO_DEPTH)

    other_views = 0
    with ExitStack() as stack, progress("Segmenting", recording.frame_count) as advance:
        jobs = (partial(_look, segmenter, batch) for batch in _batches(recording, _as_stored(recording, options)))
        seen: Iterable[list[Seen]] = stack.enter_context(closing(in_parallel(jobs)))
        seen = _tracked(seen) if options.track else seen
        written = stack.enter_context(closing(in_parallel(partial(_write, options, batch) for batch in seen)))
        coco = None
        for clip, results in groupby(chain.from_iterable(written), key=attrgetter("seen.source.clip")):
            if options.coco and coco is None:
                coco = stack.enter_context(CocoFile(out / COCO, tracked=options.track))
            for result in _exported(clip, results, options, coco, stack):
                other_views += result.found.depth is not None and not segmenter.knows_view(result.seen.camera)
                advance()
    say(f"Wrote the results of {counted(recording.frame_count, 'frame')} to {out}.")
    if other_views:
        say(
            f"{other_views} of them have another shape or field of view than the model trained on, so their depth "
            "and positions are rough. Train on this camera's own recordings."
        )


def _as_stored(recording: Recording, options: "Segment") -> Sequence[Clip | None]:
    """Each clip once more, read as if its lens did not distort; None if that is not needed or not possible."""
    if any(frame.lens.distortion for clip in recording.clips for frame in clip.frames[:1]):
        try:
            return Recording.open(options.input, replace(options.reading, distortion=(0.0,) * 4, fisheye=None)).clips
        except WhatwhereError:  # Another clip of the data set has no intrinsics.
            pass
    return [None] * len(recording.clips)


def _batches(recording: Recording, as_stored: Sequence[Clip | None]) -> Iterator[list[Loaded]]:
    """Frames are loaded here, in order, so that a video is decoded once."""
    for clip, plain in zip(recording.clips, as_stored, strict=True):
        batch: list[Loaded] = []
        for index, frame in enumerate(clip.frames):
            if plain is None:
                stored = stored_picture(image := frame.load(), frame.lens)
            else:
                image = frame.lens.rectify(stored := plain.frames[index].load(), frame.name)
            batch.append(Loaded(clip, index, frame, image, stored))
            if len(batch) == BATCH or sum(each.image[..., 0].size for each in batch) >= BATCH_PIXELS:
                yield batch
                batch = []
        if batch:
            yield batch


def _look(segmenter: Segmenter, batch: list[Loaded]) -> list[Seen]:
    sights = segmenter.look_at_all([each.image for each in batch], [each.frame.camera for each in batch])
    return [Seen(each, sight.segmentation(), sight.camera) for each, sight in zip(batch, sights, strict=True)]


def _tracked(batches: Iterable[list[Seen]]) -> Iterator[list[Seen]]:
    from whatwhere.discovery.tracking import PATIENCE, Tracker  # SciPy's solver takes a while to import.

    for clip, own in groupby(batches, key=lambda batch: batch[0].source.clip):
        tracker = Tracker(patience=max(PATIENCE, round(HIDDEN_SECONDS * frame_rate(clip.frames))))
        for batch in own:
            yield [
                replace(seen, found=tracker.update(seen.found, seen.camera, seen.source.frame.T_world_camera))
                for seen in batch
            ]


def _write(options: "Segment", batch: list[Seen]) -> list[Written]:
    results = []
    for seen in batch:
        clip, frame = seen.source.clip, seen.source.frame
        masks, depth, listing, picture = (files.result_path(options.out, clip, frame, end) for end in SUFFIXES)
        found = stored_segmentation(seen.found, frame.lens)
        results.append(Written(seen, found, overlay(seen.source.stored, found.masks)))
        files.write_masks(masks, found)
        if found.depth is None:
            depth.unlink(missing_ok=True)  # Another model's, which --overwrite has allowed to go.
        else:
            files.write_array(depth, found.depth)
        files.write_png(picture, results[-1].picture, compress=options.compress)
        files.write_json(listing, {"objects": [files.object_json(each) for each in found.objects]})
    return results


def _exported(
    clip: Clip, results: Iterable[Written], options: "Segment", coco: CocoFile | None, stack: ExitStack
) -> Iterator[Written]:
    """Pass one clip's results on, adding each to the exports. These are complete once the last has passed."""
    folder, own = options.out / clip.name, stack.enter_context(ExitStack())
    posed = sum(frame.T_world_camera is not None for frame in clip.frames) if options.ply else 0
    tracks = own.enter_context(MotFile(folder / TRACKS)) if options.track else None
    cloud = own.enter_context(CloudFile(folder / CLOUD, posed)) if options.ply else None
    video = own.enter_context(VideoFile(folder / VIDEO, frame_rate(clip.frames))) if options.video else None
    if cloud and not posed and len(clip.frames) > 1:
        say(f"Without camera poses frames cannot be joined, so {cloud.path} gets only the first, in its own axes.")
    file_names = _file_names(clip, options.input) if coco else {}
    for result in results:
        seen, index, frame = result.seen, result.seen.source.index, result.seen.source.frame
        if tracks:  # A video's or a bag's frames keep their numbers when some are left out for having no pose.
            tracks.add(int(frame.name.rpartition("_")[2]) if clip.layout in ("video", "bag") else index, result.found)
        if coco:
            coco.add(file_names.get(frame.name) or Path(clip.name, f"{frame.name}.png").as_posix(), result.found)
        if cloud and (frame.T_world_camera is not None if posed else index == 0):
            cloud.add(seen.source.image, seen.found, seen.camera, frame.T_world_camera)
        if video:
            video.add(result.picture)
        yield result
    own.close()


def _file_names(clip: Clip, source: Path) -> dict[str, str]:
    """Each frame's image file by the frame's name, from the folder that is or holds the input."""
    root = source if source.is_dir() else source.parent
    paths = [Path(os.path.relpath(file, root)) for file in clip.files if clip.layout not in ("video", "bag")]
    names = [frame.name for frame in clip.frames] if len(paths) == len(clip.frames) else [path.stem for path in paths]
    return {name: path.as_posix() for name, path in zip(names, paths, strict=True)}
