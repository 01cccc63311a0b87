"""From the pinhole images that models see back to the pixels as stored, with their lens distortion."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from whatwhere.discovery.segmentation import Segmentation
from whatwhere.recognition.belief import Belief
from whatwhere.recordings.lens import Lens

SIDE_POINTS = 17  # Along each side of a box, which the lens bends.


def stored_segmentation(found: Segmentation, lens: Lens) -> Segmentation:
    """Masks and depth are 0 where the pinhole image does not reach. An object with no stored pixel is left out."""
    if not lens.distortion:
        return found
    from whatwhere.evaluation.tracks import boxes_of  # SciPy's solver takes a while to import.

    masks = lens.restore(found.masks)
    boxes = boxes_of(masks)
    objects = tuple(replace(each, box=boxes[each.id]) for each in found.objects if each.id in boxes)
    return Segmentation(masks, None if found.depth is None else lens.restore(found.depth), objects)


def stored_picture(picture: np.ndarray, lens: Lens) -> np.ndarray:
    """An array with channels, interpolated, and 0 where the pinhole image does not reach."""
    if not lens.distortion:
        return picture
    return np.asarray(lens.restore(picture) * lens.restore(np.ones(picture.shape[:2], np.uint8))[..., None])


def stored_flow(flow: Float[np.ndarray, "h w 2"], lens: Lens) -> Float[np.ndarray, "h w 2"]:
    """How far each stored pixel moves among the stored pixels: both ends of its move go through the lens."""
    if lens.camera is None or not lens.distortion:
        return flow
    starts = lens.camera.pixels().numpy()
    moves = lens.stored_points(starts + flow) - lens.stored_points(starts)
    return stored_picture(np.nan_to_num(moves.astype(np.float32), posinf=0, neginf=0), lens)


def stored_belief(belief: Belief, lens: Lens) -> Belief:
    """With each box replaced by the one round its bent outline. Poses do not depend on the lens."""
    if lens.camera is None or not lens.distortion:
        return belief
    belief = replace(belief, others=tuple(stored_belief(other, lens) for other in belief.others))
    if belief.box is None:
        return belief
    x, y, w, h = belief.box
    grid = np.stack(np.meshgrid(np.linspace(x, x + w, SIDE_POINTS), np.linspace(y, y + h, SIDE_POINTS)), axis=-1)
    points = lens.stored_points(grid.reshape(-1, 2)).clip(0, (lens.camera.width, lens.camera.height))
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    return replace(belief, box=tuple(np.r_[low, high - low].tolist()))
