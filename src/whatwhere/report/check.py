"""The evidence for a check's verdict: where the poses put points, beside where the images have them."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from whatwhere.geometry.camera import Camera
from whatwhere.recordings.check.pairs import spread
from whatwhere.recordings.check.trial import Trial
from whatwhere.recordings.check.verdict import Verdict, frame_label
from whatwhere.recordings.check.witnesses import Matches, Witness, rays, unit
from whatwhere.recordings.images import resize_image
from whatwhere.recordings.recording import Clip, Frame, Reading, Recording
from whatwhere.report.page import Section, write_page
from whatwhere.report.pictures import Picture, id_colours
from whatwhere.report.plots import INK, LINE, figure_pixels

ROWS = 3
SIDE = 480
DRAWN_POINTS = 12
PATH_STEPS = 200
WRONG = "#d62839"
SUBPIXEL_BITS = 4
READING_AID = {
    "matches": "Each ring is a point that was matched without the poses. The line of its colour is where the poses and "
    "intrinsics allow it to be, at any depth in front of both cameras. If they are right, every ring is on its line.",
    "outlines": "The rings mark the mask's outline. The lines are the rays through the first frame's outline. If the "
    "poses and intrinsics are right, their fan just covers the object in the second frame.",
}


def write_evidence(path: Path, recording: Recording, verdict: Verdict) -> None:
    """A page with the verdict, pairs of frames as given and as mended, and each pair's error."""
    sections = []
    if (trial := verdict.trial) is not None:
        readings = {"as given": trial.given} | ({"as mended": verdict.mended} if verdict.mended else {})
        for witness in trial.witnesses:
            shown = _typical(trial, witness, list(readings.values()))
            grid = [_row(recording.clips, trial, witness, index, readings) for index in shown]
            names = "; ".join(
                " and ".join(frame_label(recording.clips, end) for end in witness.places[n]) for n in shown
            )
            sections += [
                Section(witness.name.capitalize(), f"{READING_AID[witness.name]} The frames: {names}.", grid=grid),
                Section(f"Error of the {witness.name}", figure=_errors(recording.clips, trial, witness, readings)),
            ]
    write_page(path, verdict.summary, sections, notices=[*verdict.problems, *verdict.notices])


def _typical(trial: Trial, witness: Witness, readings: Sequence[Reading]) -> list[int]:
    """Pairs from the median error to nearly the worst, among those that every reading gives poses."""
    errors = np.array([trial.errors(witness, reading) for reading in readings])
    ranked = [int(index) for index in np.argsort(errors[0]) if np.isfinite(errors[:, index]).all()]
    upper = ranked[len(ranked) // 2 : len(ranked) - len(ranked) // 10]
    return [upper[index] for index in spread(len(upper), ROWS)]


def _row(
    clips: Sequence[Clip], trial: Trial, witness: Witness, index: int, readings: dict[str, Reading]
) -> dict[str, Picture]:
    first, second = (clips[clip].frames[frame] for clip, frame in witness.places[index])
    chosen = spread(witness.first.shape[1], DRAWN_POINTS if isinstance(witness, Matches) else witness.first.shape[1])
    points, seen = witness.first[index, chosen], witness.second[index, chosen]
    row = {"First frame": _drawn(first, points, [])}
    for title, reading in readings.items():
        (motion,), scale = trial.rereader.motions(reading, [witness.places[index]]), trial.scale(reading)
        nearness = np.linspace(0, 1, PATH_STEPS, endpoint=False)[:, None, None]
        paths = (1 - nearness) * (rays(points, scale) @ motion[:3, :3].T) + nearness * unit(motion[:3, 3])
        in_front = [path[path[:, 2] > 0.02] for path in paths.swapaxes(0, 1)]
        row[f"Second frame, {title}"] = _drawn(second, seen, [path[:, :2] / path[:, 2:] * scale for path in in_front])
    return row


def _drawn(frame: Frame, points: np.ndarray, paths: Sequence[np.ndarray]) -> Picture:
    """The frame with rings and lines, which are given at z = 1."""
    assert frame.camera is not None
    scale = SIDE / max(frame.camera.width, frame.camera.height)
    camera = frame.camera.resized(*(max(1, round(side * scale)) for side in (frame.camera.width, frame.camera.height)))
    picture = (resize_image(frame.load(), camera.width, camera.height) * 0.7).astype(np.uint8)
    colours = id_colours(np.arange(len(points)) + 1).tolist()
    for path, colour in zip(paths, colours, strict=False):
        cv2.polylines(picture, [_fixed_point(path, camera)], False, colour, 2, cv2.LINE_AA, SUBPIXEL_BITS)
    for centre, colour in zip(_fixed_point(points, camera).tolist(), colours, strict=True):
        for shade, thickness in (((255, 255, 255), 4), (colour, 2)):
            cv2.circle(picture, centre, 6 << SUBPIXEL_BITS, shade, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
    return picture


def _fixed_point(points: np.ndarray, camera: Camera) -> np.ndarray:
    pixels = points * (camera.fx, camera.fy) + (camera.cx - 0.5, camera.cy - 0.5)
    return np.rint(pixels * 2**SUBPIXEL_BITS).astype(np.int32)


def _errors(clips: Sequence[Clip], trial: Trial, witness: Witness, readings: dict[str, Reading]) -> Picture:
    starts = np.cumsum([0, *(len(clip.frames) for clip in clips)])
    middles = [starts[first.clip] + (first.frame + second.frame) / 2 for first, second in witness.places]
    figure = Figure(figsize=(11.5, 3), dpi=100, layout="constrained")
    axes = figure.add_subplot(xlabel="frame, midway between the two of a pair", ylabel="pixels", yscale="log")
    axes.plot(middles, witness.allowed(1.0), "_", color=INK, label="allowed for pose noise")
    for (title, reading), colour in zip(readings.items(), (WRONG, LINE)[-len(readings) :], strict=True):
        axes.plot(middles, trial.errors(witness, reading).clip(0.01), ".", color=colour, label=title)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure_pixels(figure)
