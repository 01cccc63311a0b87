"""A discovery model as an ONNX graph, for one working size and one camera."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from whatwhere.discovery.fast import grouping
from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.model import load_model, recipe_name
from whatwhere.discovery.motion import IDENTITY_DIMENSIONS
from whatwhere.discovery.paper.network import PaperNetwork
from whatwhere.discovery.paper.objects import YAW_BINS
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.errors import WhatwhereError
from whatwhere.exports.onnx_file import Graph, Port
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.limits import check_pixels

IMAGES = "RGB from 0 to 1. Resize the whole image to this size: average areas to shrink it, else bilinearly."
DEPTH = "Z-depth, in the units of the training poses."
NEED_TRAVEL = ("depth", "log_yaw")  # Outputs that a camera must travel to learn.


def segmenter_graph(folder: Path, size: tuple[int, int] | None = None) -> Graph:
    """The model as `Segmenter` runs it on images of this width and height, or else on those that it learned from."""
    config, network = load_model(folder)
    camera = config.camera
    if size is not None:
        if min(size) < 1:
            raise WhatwhereError(f"An image's width and height must be positive, not {size[0]} and {size[1]}.")
        check_pixels(*size, "The size")
        # A Segmenter takes its network over, and may lower its precision.
        camera = Segmenter(config, deepcopy(network), "cpu").look(np.zeros((*size[::-1], 3), np.uint8)).camera
    whole = _fast(network, camera) if isinstance(network, FastNetwork) else _paper(network, camera)
    kept = [at for at, port in enumerate(whole.outputs) if not (config.still_camera and port.name in NEED_TRAVEL)]

    def compute(images: Tensor) -> Sequence[Tensor]:
        outputs = whole.compute(images)
        return [outputs[at] for at in kept]

    facts = {"network": "segmenter", "recipe": recipe_name(config.recipe), "camera": asdict(camera), **whole.facts}
    return Graph(network, compute, whole.inputs, [whole.outputs[at] for at in kept], facts)


def _fast(network: FastNetwork, camera: Camera) -> Graph:
    """The U-Net. Grouping its votes takes as many steps as there are objects, and is left to the caller."""
    size, rays, pixels = (camera.height, camera.width), camera.rays()[..., :2], camera.pixels()

    def compute(images: Tensor) -> Sequence[Tensor]:
        maps = network.unet(images, rays)
        votes = torch.cat([pixels + maps.offsets.permute(0, 2, 3, 1), maps.log_radius.unsqueeze(3)], dim=3)
        return maps.object_odds.sigmoid(), votes, network.depth(maps)

    outputs = [
        Port("probability", ("n", *size), "That the pixel is on an object. It counts as one above grouping.threshold."),
        Port(
            "votes",
            ("n", *size, 3),
            "The x and y of the centre of the pixel's object, with pixel centres at +0.5, and the natural log of the "
            "radius of a disc with its area, in this size's pixels. Pixels whose votes agree are one object.",
        ),
        Port("depth", ("n", *size), DEPTH),
    ]
    settings = {
        "threshold": network.threshold,
        "bandwidth": grouping.BANDWIDTH,
        "least_bandwidth": grouping.LEAST_BANDWIDTH,
        "size_bandwidth": grouping.SIZE_BANDWIDTH,
        "shifts": grouping.SHIFTS,
        "most_seeds": grouping.MOST_SEEDS,
        "least_support": grouping.LEAST_SUPPORT,
        "least_share": grouping.LEAST_SHARE,
        "apart": grouping.APART,
        "stray": grouping.STRAY,
    }
    return Graph(network, compute, [Port("images", ("n", 3, *size), IMAGES)], outputs, {"grouping": settings})


def _paper(network: PaperNetwork, camera: Camera) -> Graph:
    size, slots = (camera.height, camera.width), network.objects.slots

    def compute(images: Tensor) -> Sequence[Tensor]:
        percept = network.perceive(images, camera)
        return percept.masks, percept.depth, percept.codes[..., :IDENTITY_DIMENSIONS], percept.log_yaw

    outputs = [
        Port("masks", ("n", 1 + slots, *size), "The probability of the background, and then of each slot's object."),
        Port("depth", ("n", *size), DEPTH),
        Port("codes", ("n", slots, IDENTITY_DIMENSIONS), "Views of one object are close in Euclidean distance."),
        Port("log_yaw", ("n", slots, YAW_BINS), "The log probability of a yaw of 2 pi bin / bins."),
    ]
    return Graph(network, compute, [Port("images", ("n", 3, *size), IMAGES)], outputs)
