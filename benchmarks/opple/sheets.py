"""Pictures of test images: masks (Figures 2 and 7), depth (Figure 4) and predicted frames (appendix A.8)."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Integer
from matplotlib.figure import Figure
from PIL import Image

from whatwhere import Predictor, Recording, Segmenter
from whatwhere.discovery.prediction import WARP_TRUST, predict_next
from whatwhere.discovery.predictor import pose_of
from whatwhere.discovery.segmenter import as_batch
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.recordings.recording import Clip
from whatwhere.recordings.truth import read_truth
from whatwhere.report.pictures import Picture, depth_picture, id_colours, overlay
from whatwhere.report.plots import figure_pixels

SHOWN_CLIPS = 5
DPI = 100
GAP, HEADER = 4, 40  # Pixels.
GREYS = (25, 200)  # Of the largest and the smallest segment that is matched to no object.
JPEG_QUALITY = 70


def shown(recording: Recording) -> list[tuple[Clip, int]]:
    """The middle frames of the first clips: a rule, so that no picture is chosen by its looks."""
    return [(clip, len(clip.frames) // 2) for clip in recording.clips[:SHOWN_CLIPS]]


def shown_places(recording: Recording) -> list[int]:
    """The indices of the `shown` frames among all of the recording's."""
    starts = np.cumsum([0, *(len(clip.frames) for clip in recording.clips)])
    return [int(start) + index for start, (_, index) in zip(starts, shown(recording), strict=False)]


def mask_sheet(recording: Recording, masks: Mapping[str, Sequence[np.ndarray]], path: Path) -> None:
    """Images, their true masks, and each method's masks of the `shown` frames."""
    rows = []
    for row, (clip, index) in enumerate(shown(recording)):
        true = read_truth(clip)[index].instances
        assert true is not None
        found = {name: mask_picture(true, each[row]) for name, each in masks.items()}
        rows.append({"Image": clip.frames[index].load(), "Truth": mask_picture(true, true)} | found)
    write_sheet(rows, path)


def mask_picture(true: Integer[np.ndarray, "h w"], found: Integer[np.ndarray, "h w"]) -> Picture:
    """Segments in the colour of the true object that each is matched to, and the others in greys, largest darkest."""
    matches = score_masks(true, found).matches
    areas = np.bincount(found.ravel())
    others = [segment for segment in np.argsort(-areas) if areas[segment] and segment not in matches.values()]
    colours = np.zeros((len(areas), 3), np.uint8)
    colours[others] = np.linspace(*GREYS, len(others))[:, None]
    colours[list(matches.values())] = id_colours(np.array(list(matches)))
    return colours[found]


def depth_sheet(segmenter: Segmenter, recording: Recording, path: Path) -> None:
    """A column for each image, over its true and its inferred depth on one scale."""
    columns = []
    for clip, index in shown(recording):
        frame, true = clip.frames[index], read_truth(clip)[index].depth
        found = segmenter(frame.load(), frame.camera).depth
        assert true is not None
        assert found is not None
        columns.append(
            {"Image": frame.load(), "True depth": depth_picture(true), "Inferred": depth_picture(found, true)}
        )
    write_sheet(columns, path, turned=True)


@torch.inference_mode()
def prediction_sheet(segmenter: Segmenter, recording: Recording, path: Path) -> None:
    """Two frames, the parts of the next as predicted from them, and the next as it came."""
    rows = []
    for clip, index in shown(recording):
        previous, current, following = clip.frames[index - 1 : index + 2]
        seen = Predictor(segmenter).observe(previous, current)
        sight, T_next_current = seen.sight, np.linalg.solve(pose_of(following), seen.T_world_camera)
        # A forecast leaves out the weights of its blend, so this is the step below it.
        parts = predict_next(
            as_batch([sight.image], segmenter.device),
            sight.percept,
            seen.motion,
            torch.tensor(T_next_current[None], dtype=torch.float32, device=segmenter.device),
            sight.camera,
            segmenter.network.imagination,
            segmenter.config.scale,
        )
        weight = WARP_TRUST * parts.coverage[:, None].expand_as(parts.image)
        made = {"Warped": parts.warped, "Imagined": parts.imagined, "Weight of the\nwarped part": weight}
        made["Predicted\nnext frame"] = parts.image
        rows.append(
            {"Previous\nframe": previous.load(), "Current\nframe": current.load()}
            | {"Its objects": overlay(current.load(), sight.segmentation().masks)}
            | {name: each[0].permute(1, 2, 0).clamp(0, 1).numpy(force=True) for name, each in made.items()}
            | {"Actual\nnext frame": following.load()}
        )
    write_sheet(rows, path)


def write_sheet(rows: Sequence[Mapping[str, np.ndarray]], path: Path, *, turned: bool = False) -> None:
    """Colour images of one size under their titles, as JPEG or palette PNG. If `turned`, rows stand as columns."""
    first, *_ = rows[0].values()
    height, width = (side + GAP for side in first.shape[:2])
    down, across = (len(rows[0]), len(rows)) if turned else (len(rows), len(rows[0]))
    left = HEADER * turned
    size = (left + across * width, down * height + HEADER - left)
    figure = Figure(figsize=np.divide(size, DPI), dpi=DPI)
    for number, row in enumerate(rows):
        for place, (title, picture) in enumerate(row.items()):
            y, x = (place, number) if turned else (number, place)
            x, y = left + x * width + GAP // 2, (down - 1 - y) * height + GAP // 2
            figure.figimage(picture, x, y)
            if number == 0:
                centre = (left / 2, y + height / 2) if turned else (x + width / 2, size[1] - HEADER / 2)
                figure.text(*np.divide(centre, size), title, ha="center", va="center", rotation=90 * turned, size=9)
    sheet = Image.fromarray(figure_pixels(figure))
    if path.suffix == ".png":
        sheet = sheet.quantize(method=Image.Quantize.MAXCOVERAGE)
    sheet.save(path, quality=JPEG_QUALITY, optimize=True)
