"""The Python API's calls, once their code is loaded."""

import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.columns import ycb_mesh, ycb_path
from benchmarks.results import Figures, data_folder
from benchmarks.speed import inputs
from benchmarks.speed.inputs import CLIP_FRAMES, LARGE, PETS, SMALL, TINY, Inputs, Size, decoding, reading, spelt
from benchmarks.speed.timing import Machine, Work, memory_watch, operations, repeated, row
from whatwhere import Agent, Explorer, Library, Limits, Predictor, Recording, Segmenter, Tracker, check, train
from whatwhere.discovery.model import SHIPPED_MODEL
from whatwhere.evaluation.evaluate import evaluate
from whatwhere.render.mesh_files import load_mesh
from whatwhere.render.renderer import render
from whatwhere.sim.simulate import simulate
from whatwhere.sim.workspace import TableWorld

Prepared = tuple[Work, Work]
"""The call, and the reading or copying of its input that nothing could avoid."""

BATCH, TRAINING_STEPS, TABLE_LOOKS = 16, 4, 6
SIMULATED_CLIPS = 30


@dataclass(frozen=True)
class Call:
    """One call on one input."""

    name: str
    input: str
    prepare: Callable[[], Prepared]
    quick: bool = False
    """It is also part of a quick run."""

    def time(self, machine: Machine) -> Figures:
        """The median of several calls, after one that loads its code and counts its operations."""
        work, least = self.prepare()
        counted, growth = operations(work), memory_watch()
        taken, gigabytes = statistics.median(repeated(work)), growth()
        return row(self.name, self.input, taken, machine.floor(counted, least), gigabytes)


def calls(given: Inputs) -> list[Call]:
    """All of them."""
    return [*_recordings(given), *_discovery(given), *_meshes(given), *_recognition(given)]


def _recordings(given: Inputs) -> Iterator[Call]:
    def opening(path: Path) -> Prepared:
        return partial(Recording.open, path), reading(path, "transforms.json")

    def loading(path: Path) -> Prepared:
        return lambda: sum(frame.load().size for frame in inputs.frames_of(path)), decoding(path)

    def checking(path: Path) -> Prepared:
        return lambda: check(Recording.open(path)), reading(path, "transforms.json")

    def from_arrays() -> Prepared:
        images = np.zeros((inputs.LONG_VIDEO, *TINY, 3), np.uint8)
        poses = np.tile(np.eye(4), (len(images), 1, 1))
        return partial(Recording.from_arrays, images, given.world(TINY).camera, poses), poses.copy

    def simulating() -> Prepared:
        write = partial(simulate, "rooms", clips=SIMULATED_CLIPS, seed=given.options.seed, quiet=True)
        return _in_new_folder(write), reading(given.rooms(SMALL, SIMULATED_CLIPS))

    long, clip = f"{inputs.LONG_VIDEO:,} frames of 64x64, H.264", f"{CLIP_FRAMES} frames of 64x64"
    rooms = f"{given.clips * CLIP_FRAMES:,} frames of 128x128 in {given.clips} clips"
    yield Call("Recording.open", "an image of 64x64", lambda: opening(given.image(TINY)), quick=True)
    yield Call("Recording.open", rooms, lambda: opening(given.rooms(SMALL, given.clips)), quick=True)
    yield Call("Recording.open", long, lambda: opening(given.long_video()))
    yield Call("Recording.from_arrays", f"{inputs.LONG_VIDEO:,} posed frames of 64x64", from_arrays)
    yield Call("Frame.load", rooms, lambda: loading(given.rooms(SMALL, given.clips)), quick=True)
    yield Call("Frame.load", long, lambda: loading(given.long_video()))
    yield Call("Frame.load", f"{inputs.LARGE_VIDEO} frames of 1920x1080, H.264", lambda: loading(inputs.large_video()))
    yield Call("check", clip, lambda: checking(given.rooms(TINY)), quick=True)
    yield Call("check", f"{CLIP_FRAMES} frames of 1920x1080", lambda: checking(given.rooms(LARGE)))
    yield Call("simulate", f"{SIMULATED_CLIPS * CLIP_FRAMES} frames of 128x128", simulating, quick=True)


def _discovery(given: Inputs) -> Iterator[Call]:
    def segmenting(image: Path, model: Path = SHIPPED_MODEL) -> Prepared:
        pixels = inputs.frames_of(image)[0].load()
        return partial(inputs.segmenter(model), pixels), pixels.copy

    def batch() -> Prepared:
        images = np.stack(inputs.images_of(given.rooms(SMALL, SIMULATED_CLIPS))[:BATCH])
        return partial(inputs.segmenter().look_at_all, images, [None] * BATCH), images.copy

    def tracking(size: Size) -> Prepared:
        found, tracker = [inputs.segmenter()(image) for image in inputs.images_of(given.rooms(size))], Tracker()
        endless = cycle(found + found[::-1])
        return lambda: tracker.update(next(endless)), found[0].masks.copy

    def predicting(size: Size) -> Prepared:
        previous, current, following = inputs.frames_of(given.rooms(size))[:3]
        predict = partial(Predictor(inputs.segmenter()), previous, current, following.T_world_camera)
        return predict, lambda: (previous.load(), current.load())

    def evaluating(size: Size) -> Prepared:
        return partial(evaluate, Recording.open(given.rooms(size)), inputs.segmenter()), decoding(given.rooms(size))

    def training() -> Prepared:
        return _in_new_folder(partial(train, clip := given.rooms(), steps=TRAINING_STEPS, quiet=True)), decoding(clip)

    yield Call("Segmenter.load", "the shipped model", lambda: (Segmenter.pretrained, reading(SHIPPED_MODEL)), True)
    for size in (TINY, SMALL, LARGE):
        yield Call("Segmenter", spelt(size), lambda size=size: segmenting(given.image(size)), size != LARGE)
    yield Call(
        "Segmenter", f"{spelt(PETS)}, the model of `pets`", lambda: segmenting(inputs.pets(), inputs.pets_model())
    )
    yield Call("Segmenter.look_at_all", f"{BATCH} images of 128x128", batch, quick=True)
    for name, prepare in (("Tracker.update", tracking), ("Predictor", predicting)):
        yield from (Call(name, spelt(size), partial(prepare, size), size == TINY) for size in (TINY, LARGE))
    for size in (TINY, LARGE):
        yield Call("evaluate", f"{CLIP_FRAMES} frames of {spelt(size)}", partial(evaluating, size), size == TINY)
    yield Call("train", f"{TRAINING_STEPS} steps on {CLIP_FRAMES} frames of 128x128", training)


def _meshes(given: Inputs) -> Iterator[Call]:
    def loading(path: Path) -> Prepared:
        return partial(load_mesh, path), reading(path)

    def rendering(path: Callable[[], Path], size: Size) -> Prepared:
        parts, world = load_mesh(path()), given.world(size)
        draw = partial(render, parts, world.camera, world.T_object_camera)
        arrays = [parts[0].mesh.vertices, parts[0].mesh.faces, *vars(draw()).values()]
        return draw, lambda: [each.copy("K") for each in arrays]

    scan, dense = partial(ycb_path, inputs.OBJECT), partial(inputs.dense_mesh, ".glb")
    yield Call("load_mesh", "16,000 triangles, GLB", lambda: loading(scan()), quick=True)
    for kind in ("GLB", "STL", "OBJ"):
        suffix = f".{kind.lower()}"
        yield Call("load_mesh", f"a million triangles, {kind}", lambda end=suffix: loading(inputs.dense_mesh(end)))
    for count, path in (("16,000", scan), ("a million", dense)):
        for size in (TINY, LARGE):
            small = path is scan and size == TINY
            yield Call("render", f"{count} triangles at {spelt(size)}", partial(rendering, path, size), small)


def _recognition(given: Inputs) -> Iterator[Call]:
    def teaching(source: Path) -> Prepared:
        return _in_new_folder(lambda folder: Library(folder).teach(source)), reading(source)

    def opening(objects: int) -> Prepared:
        folder, image = inputs.library(objects).folder, given.world(TINY).look().image
        return lambda: Library(folder).recognize(image), reading(folder, "*.safetensors")

    def recognising(objects: int, size: Size) -> Prepared:
        seen = given.world(size).look()
        return partial(inputs.library(objects).recognize, seen.image, seen.camera), seen.image.copy

    def imagining(size: Size) -> Prepared:
        agent, seen = Agent(inputs.library(1)), (world := given.world(size)).look()
        agent.observe(seen.image, seen.camera, seen.T_world_camera)
        return partial(agent.imagine, world.random_view()), seen.image.copy

    def reaching(objects: int) -> Prepared:
        goal = (world := given.world(SMALL)).render(world.random_view())

        def reach() -> None:
            agent = Agent(inputs.library(objects), Limits(distance=world.distances))
            agent.set_goal(goal.image)
            agent.run(given.world(SMALL))

        return reach, goal.image.copy

    def exploring(objects: int) -> Prepared:
        table = partial(TableWorld, [ycb_mesh(inputs.OBJECT)], given.options.seed)

        def explore() -> None:
            Explorer(inputs.library(objects), limits=Limits(allowed=(world := table()).within_reach)).run(
                world, TABLE_LOOKS
            )

        return explore, table().look

    yield Call("Library.teach", "41 masked photographs of 128x128", lambda: teaching(data_folder("eth80") / "cow1"))
    for objects in (1, 77):
        known, few = f"{objects} known", objects == 1
        yield Call("Library.recognize", f"64x64, {known}, with opening the library", partial(opening, objects), few)
        for size in (TINY, LARGE):
            prepare = partial(recognising, objects, size)
            yield Call("Library.recognize", f"{spelt(size)}, {known}", prepare, few and size == TINY)
        yield Call("Agent.run", f"to a goal image of 128x128, {known}", partial(reaching, objects), few)
        yield Call("Explorer.run", f"{TABLE_LOOKS} looks at 256x256, {known}", partial(exploring, objects))
    for size in (TINY, LARGE):
        yield Call("Agent.imagine", spelt(size), partial(imagining, size), size == TINY)


def _in_new_folder(write: Callable[[Path], object]) -> Work:
    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder))

    return work
