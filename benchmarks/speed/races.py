"""The inner loops, each beside another way to do its work. The sides take turns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import onnxruntime
import torch

from benchmarks.columns import log, ycb_mesh
from benchmarks.device_search import search_race
from benchmarks.results import Figures, target
from benchmarks.speed import inputs
from benchmarks.speed.inputs import SMALL, Inputs
from benchmarks.speed.plain import EmbreeRenderer, plain_splat
from benchmarks.speed.timing import interleaved, median_milliseconds, operations
from whatwhere import Camera, Recording, Segmenter
from whatwhere.discovery.fast.teacher import Teacher
from whatwhere.discovery.model import SHIPPED_MODEL, ModelConfig, build_network, load_model
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.segmenter import as_batch
from whatwhere.discovery.survey import survey
from whatwhere.exports.onnx_segmenter import segmenter_graph
from whatwhere.geometry.camera import unproject
from whatwhere.geometry.splat import Splat, splat
from whatwhere.render.renderer import render
from whatwhere.render.scene import Light
from whatwhere.sim.single import YCB14, SingleObjectWorld

SPLAT_IMAGES, SPLAT_LAYERS, SPLAT_SHIFT = 4, 4, 0.15  # The background and three objects, each moved by about so much.
SEGMENTED, SEARCHED_AT_ONCE = 60, 16


def segmenter(given: Inputs) -> Figures:
    """The shipped model beside the paper's networks at full width, whose untrained weights take as long.

    Its U-Net alone, under onnxruntime, shows how far a fused runtime could go.
    """
    fast = inputs.segmenter()
    config = ModelConfig(PaperRecipe(), fast.config.camera, fast.config.scale, fast.config.stride)
    sides = {"fast": fast, "paper": Segmenter(config, build_network(config), "cpu")}
    images = inputs.images_of(given.rooms(SMALL, given.clips))[:: inputs.CLIP_FRAMES][:SEGMENTED]
    figures = median_milliseconds(interleaved(sides, images, turn=10))
    figures |= {f"{name}_operations": operations(partial(side, images[0])) for name, side in sides.items()}
    # Afterwards, since its threads spin while they wait.
    graph = onnxruntime.InferenceSession(segmenter_graph(SHIPPED_MODEL).to_onnx())
    feeds = [{"images": as_batch([image], fast.device).contiguous().numpy()} for image in images]
    figures |= median_milliseconds(interleaved({"onnx": partial(graph.run, None)}, feeds, turn=10))
    return figures | {
        "targets": {
            "segmenter_ms": target(figures["fast_ms"], "<=", 6),
            "segmenter_ratio": target(figures["paper_ms"] / figures["fast_ms"], ">=", 25),
        }
    }


def splatting(given: Inputs) -> Figures:
    """Forward and backward, for a batch of images of 128x128 whose layers move as wholes."""
    camera = Camera.from_fov(*SMALL, np.pi / 2)
    random = partial(torch.rand, generator=torch.Generator().manual_seed(given.options.seed))
    depth = torch.nn.functional.interpolate(2 + 4 * random(SPLAT_IMAGES, 1, 8, 8), SMALL, mode="bilinear")
    points = unproject(depth, camera) + SPLAT_SHIFT * (2 * random(SPLAT_IMAGES, SPLAT_LAYERS, 1, 1, 3) - 1)
    leaves = [each.requires_grad_() for each in (random(SPLAT_IMAGES, 3, *SMALL), points, random(points.shape[:-1]))]

    def both_ways(draw: Callable[..., Splat], _: int) -> None:
        torch.autograd.grad(sum(each.square().sum() for each in vars(draw(*leaves, camera, 1.0)).values()), leaves)

    sides = {"ours": partial(both_ways, splat), "plain": partial(both_ways, plain_splat)}
    times = median_milliseconds(interleaved(sides, range(10 if given.options.quick else 40), turn=2))
    figures = {name: each / (SPLAT_IMAGES * SPLAT_LAYERS) for name, each in times.items()}
    return figures | {"targets": {"splat_ratio": target(figures["plain_ms"] / figures["ours_ms"], ">=", 2)}}


def mesh_views(given: Inputs) -> Figures:
    """A lit scan at 64x64, from the distances of `ycb14`, on one core. Without embreex there is no ratio."""
    (part,), light = ycb_mesh(inputs.OBJECT), Light((1.0, 1.0, 2.0))
    world, parts = SingleObjectWorld([part], YCB14, given.options.seed), [replace(part, casts_shadow=False)]
    count = 100 if given.options.quick else 500
    views = [np.linalg.solve(world.T_world_object, world.random_view()) for _ in range(count)]
    sides = {"ours": partial(render, parts, world.camera, light=light)}
    if find_spec("embreex") is None:
        log("embreex is left out. To run it, on x86: pip install embreex")
    else:
        sides["embree"] = partial(EmbreeRenderer(part, world.camera), light=light)
    rates = {f"{name}_per_second": len(each) / sum(each) for name, each in interleaved(sides, views, turn=10).items()}
    ratio = rates["ours_per_second"] / rates["embree_per_second"] if "embree" in sides else None
    return {"embree_per_second": None} | rates | {"targets": {"mesh_views_ratio": target(ratio, ">=", 2)}}


def search(given: Inputs) -> Figures:
    """Lessons from the same frames of rooms, on all cores. No image is decoded before its turn."""
    config, network = load_model(SHIPPED_MODEL)
    found = survey(Recording.open(given.rooms(SMALL, given.clips)), config.recipe.pixels)
    teachers = (
        Teacher(replace(found, views=replace(found.views)), config.recipe.search, given.options.seed) for _ in range(2)
    )
    sides = {
        name: partial(teacher.teach, count=SEARCHED_AT_ONCE, network=guide)
        for name, teacher, guide in zip(("unguided", "guided"), teachers, (None, network), strict=True)
    }
    firsts = range(0, (2 if given.options.quick else 7) * SEARCHED_AT_ONCE, SEARCHED_AT_ONCE)
    rates = {name: SEARCHED_AT_ONCE * len(each) / sum(each) for name, each in interleaved(sides, firsts, 1).items()}
    targets = {f"search_{name}_frames_per_second": target(rate, ">=", 25) for name, rate in rates.items()}
    return search_race(found.views.recording)["host"] | {"targets": targets}
