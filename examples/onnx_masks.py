"""Object masks from an exported segmenter, with onnxruntime, NumPy and Pillow alone.

whatwhere export --model model --out exported
python onnx_masks.py exported/segmenter.onnx frame.png masks.png
"""

import json
import sys
from types import SimpleNamespace

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def find_masks(session, image):
    """Each pixel's object, from 1, at the size of a PIL image. The background is 0."""
    about = json.loads(session.get_modelmeta().custom_metadata_map["whatwhere"])
    size = about["camera"]["width"], about["camera"]["height"]
    resized = image.convert("RGB").resize(size, Image.BOX if image.width > size[0] else Image.BILINEAR)
    inputs = {"images": np.float32(resized).transpose(2, 0, 1)[None] / 255}
    if about["recipe"] == "paper":
        layers = session.run(["masks"], inputs)[0][0]
    else:
        probability, votes = session.run(["probability", "votes"], inputs)
        layers = group(probability[0], votes[0], SimpleNamespace(**about["grouping"]))
    winners = np.argmax([Image.fromarray(layer).resize(image.size, Image.BILINEAR) for layer in layers], axis=0)
    return np.searchsorted(np.union1d(0, winners), winners)


def group(probability, votes, rule):
    """Soft masks, background first, by mean shift. Unlike whatwhere, it does not join the parts of a large object."""

    def distances(points, centre):  # In bandwidths.
        across = rule.least_bandwidth + rule.bandwidth * np.exp(centre[2])
        return np.linalg.norm((points - centre) / (across, across, rule.size_bandwidth), axis=-1)

    cast, weights = votes[probability > rule.threshold], probability[probability > rule.threshold]
    _, cells = np.unique(cast[:, :2] // 2, axis=0, return_inverse=True)
    density, centres = np.bincount(cells.ravel(), weights)[cells.ravel()], []
    for _ in range(rule.most_seeds):
        if not density.any():
            break
        centre = seed = cast[density.argmax()]
        for _ in range(rule.shifts):
            support = weights * (distances(cast, centre) < 1)
            centre = support @ cast / (support.sum() + 1e-6)
        density[(distances(cast, centre) < 1) | (distances(cast, seed) < 0.7)] = 0
        large_enough = support.sum() >= max(rule.least_support, rule.least_share * np.pi * np.exp(2 * centre[2]))
        if large_enough and all(max(distances(centre, c), distances(c, centre)) > rule.apart for c in centres):
            centres.append(centre)
    owners = np.argmin([np.full(probability.shape, rule.stray), *(distances(votes, c) for c in centres)], axis=0)
    return [np.full_like(probability, rule.threshold), *(probability * (owners == n + 1) for n in range(len(centres)))]


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    model_path, image_path, masks_path = sys.argv[1:]
    masks = find_masks(onnxruntime.InferenceSession(model_path), ImageOps.exif_transpose(Image.open(image_path)))
    with open(masks_path, "xb") as file:  # It replaces no file.
        Image.fromarray(masks.astype(np.uint16)).save(file, "PNG")
    print(f"Found {masks.max()} objects.")
