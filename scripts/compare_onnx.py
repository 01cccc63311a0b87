"""`python -m scripts.compare_onnx RECORDING`: how closely examples/onnx_masks.py agrees with `Segmenter`."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import tyro
from PIL import Image

from examples.onnx_masks import find_masks
from whatwhere import Recording, Segmenter
from whatwhere.discovery.model import SHIPPED_MODEL
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.exports.onnx_segmenter import segmenter_graph


def compare(recording: Path, /, model: Path = SHIPPED_MODEL, frames: int = 100) -> dict[str, float]:
    """Score the example's masks against Segmenter's, on frames spread over a recording whose images have one size."""
    every = [frame for clip in Recording.open(recording).clips for frame in clip.frames]
    images = [Image.fromarray(frame.load()) for frame in every[:: max(len(every) // frames, 1)][:frames]]
    session = onnxruntime.InferenceSession(segmenter_graph(model, images[0].size).to_onnx())
    segmenter = Segmenter.load(model)
    pairs = [(segmenter(image).masks, find_masks(session, image)) for image in images]
    return {
        "frames": len(pairs),
        "objects": sum(int(own.max()) for own, _ in pairs),
        "same_count": np.mean([own.max() == other.max() for own, other in pairs]),
        "iou": np.mean([iou for own, other in pairs for iou in score_masks(own, other).ious.values()]),
    }


if __name__ == "__main__":
    print(json.dumps(tyro.cli(compare)))
