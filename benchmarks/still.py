"""`pets` and `belt`: a still camera's objects, found in single unseen frames and then linked by the tracker."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import islice, product
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.cache import cached_recording, source_hash, trained
from benchmarks.results import Figures, Options, data_folder, target
from benchmarks.rooms import FIRST_TEST_SEED
from whatwhere import Recording, Segmenter, Tracker
from whatwhere.evaluation.tracks import TrackTally, boxes_of, read_mot, score_tracks
from whatwhere.recordings.recording import Frame
from whatwhere.recordings.truth import read_truth
from whatwhere.sim.belt import BeltSettings
from whatwhere.sim.simulate import simulate_belt

Boxes = dict[int, tuple[float, ...]]

PETS_SPLIT, PETS_TUNING_SPLIT = (595, 795), (445, 595)  # Where training ends, and where testing does.
MOG2_CLEANING = list(product((3, 5), (3, 7, 11), (150, 300, 500)))  # Opening, closing and least area, in pixels.


def pets(options: Options, *, tuning: bool = False) -> Figures:
    """15 minutes on the video's start, beside MOG2. The test frames are fixed, so the seed is the training's."""
    folder, (first, last) = data_folder("pets"), PETS_TUNING_SPLIT if tuning else PETS_SPLIT
    frames, true = Recording.open(folder / "vtest.avi").clips[0].frames, read_mot(folder / "gt.txt", origin=0)
    minutes = 2 if options.quick else 15
    model, training = trained(pets_start(first), minutes=minutes, seed=options.seed, still_camera=True)
    scores = score_tracks(true[first:last], _tracked(Segmenter.load(model), frames[first:last]))
    rival = _mog2(frames[:last], true, first)
    targets = training.targets() | {"f1": target(scores.f1, ">=", 0.82)}
    return asdict(scores) | {"mog2": rival, "training": asdict(training), "targets": targets}


def belt(options: Options) -> Figures:
    """10 minutes on 1,000 frames, then 1,000 with other parts. The seed draws the belt, the part and the camera."""
    clips, settings, sim = (
        2 if options.quick else 5,
        BeltSettings(scene=options.seed),
        source_hash("whatwhere.sim.belt"),
    )

    def recorded(seed: int) -> Path:
        name = f"belt{options.seed}-{clips}-seed{seed}-{sim}"
        return cached_recording(name, lambda out: simulate_belt(out, clips=clips, seed=seed, settings=settings))

    model, training = trained(recorded(0), minutes=2 if options.quick else 10, still_camera=True)
    segmenter, tally = Segmenter.load(model), TrackTally()
    for clip in Recording.open(recorded(FIRST_TEST_SEED)).clips:
        tally.begin_clip()
        for truth, found in zip(read_truth(clip), _tracked(segmenter, clip.frames), strict=True):
            tally.add(boxes_of(truth.instances), found)
    scores = tally.scores()
    targets = training.targets() | {"f1": target(scores.f1, ">=", 0.85), "idf1": target(scores.idf1, ">=", 0.85)}
    return asdict(scores) | {"training": asdict(training), "targets": targets}


def _tracked(segmenter: Segmenter, frames: Iterable[Frame]) -> list[Boxes]:
    """The tracker only gives ids: every box comes from its own frame."""
    tracker = Tracker()
    return [{each.id: each.box for each in tracker.update(segmenter(frame.load())).objects} for frame in frames]


def pets_start(frames: int, times: int = 1) -> Path:
    """A video of the first frames, so many times over, which is not encoded again."""

    def write(out: Path) -> None:
        with av.open(data_folder("pets") / "vtest.avi") as source, av.open(out, "w", format="avi") as video:
            stream = video.add_stream_from_template(source.streams.video[0], opaque=True)
            for index, original in enumerate(list(islice(source.demux(video=0), frames)) * times):
                packet = av.Packet(bytes(original))
                packet.stream, packet.time_base, packet.is_keyframe = stream, original.time_base, original.is_keyframe
                packet.pts = packet.dts = index
                video.mux(packet)

    return cached_recording(f"pets-{frames}x{times}.avi", write)


def _mog2(frames: Sequence[Frame], true: Sequence[Boxes], first: int) -> Figures:
    """OpenCV's background subtractor, which sees every frame. Its clean-up is tuned on the training frames' truth."""
    subtractor, tuning = cv2.createBackgroundSubtractorMOG2(), range(first // 4, first, 10)
    masks = ((subtractor.apply(frame.load()) == 255).view(np.uint8) for frame in frames)
    kept = {index: mask for index, mask in enumerate(masks) if index in tuning or index >= first}

    def f1(indices: range, cleaning: tuple[int, int, int]) -> float:
        return score_tracks([true[at] for at in indices], [_blobs(kept[at], *cleaning) for at in indices]).f1 or 0.0

    best = max(MOG2_CLEANING, key=lambda cleaning: f1(tuning, cleaning))
    return {"f1": f1(range(first, len(frames)), best), "opening_closing_area": best}


def _blobs(mask: np.ndarray, opening: int, closing: int, least: int) -> Boxes:
    for operation, side in ((cv2.MORPH_OPEN, opening), (cv2.MORPH_CLOSE, closing)):
        mask = cv2.morphologyEx(mask, operation, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))
    stats = cv2.connectedComponentsWithStats(mask)[2]
    return {number: tuple(box) for number, (*box, area) in enumerate(stats.tolist()) if number and area >= least}
