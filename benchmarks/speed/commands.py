"""Every command, start-up included."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.clutter import orbit_folder
from benchmarks.columns import ycb_path
from benchmarks.results import data_folder
from benchmarks.speed import inputs
from benchmarks.speed.inputs import CLIP_FRAMES, LARGE, OBJECT, SMALL, TINY, Inputs, Size, decoding, reading, spelt
from benchmarks.speed.processes import OUT, Command, Job
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.model import SHIPPED_MODEL

TRAINING_STEPS, TABLE_LOOKS = 20, 12
PASSES_PER_STEP = 3 * FastRecipe().batch  # The backward pass has twice the operations of the forward one.
ONE_IMAGE = "an image of 128x128"
PETS = f"{inputs.PETS_FRAMES} frames of {spelt(inputs.PETS)}"
ORBIT = "100 frames of 640x480"


def commands(given: Inputs) -> list[Command]:
    """All of them whose extras are installed."""
    missing = [name for name, package in (("view", "viser"), ("export", "onnx")) if find_spec(package) is None]
    listed = [*_small_ones(given), *_discovery(given), *_recognition(given)]
    return [command for command in listed if command.name not in missing]


def many_rooms(given: Inputs) -> str:
    """What the tables call the larger set of rooms."""
    return f"{given.clips * CLIP_FRAMES:,} frames of 128x128"


def _small_ones(given: Inputs) -> Iterator[Command]:
    def on(path: Path, *more: str) -> Job:
        return Job([path, *more], reading(path, "transforms.json"))

    def converting(path: Path) -> Job:
        return Job([path, "--out", OUT], decoding(path))

    tiny, kitchen = f"{CLIP_FRAMES} frames of 64x64", "400 frames of 320x240"
    yield Command("--help", "", lambda: Job([]), quick=True, repeats=5)
    yield Command("info", "", lambda: Job([]))
    for clips in (1, given.clips):
        job = partial(Job, ["--out", OUT, "--clips", clips])
        yield Command("simulate rooms", f"{clips * CLIP_FRAMES:,} frames of 128x128", job)
    yield Command("check", tiny, lambda: on(given.rooms(TINY)))
    yield Command("check", kitchen, lambda: on(data_folder("kitchen")))
    yield Command("convert", tiny, lambda: converting(given.rooms(TINY)))
    yield Command("convert", f"{inputs.LARGE_VIDEO} frames of 1920x1080", lambda: converting(inputs.large_video()))
    yield Command("view", kitchen, lambda: on(data_folder("kitchen")))
    yield Command("export", "the shipped model", lambda: Job(["--out", OUT], reading(SHIPPED_MODEL)))
    yield Command("demo", "", lambda: Job([]))


def _discovery(given: Inputs) -> Iterator[Command]:
    def seeing(path: Path, model: Path = SHIPPED_MODEL, out: tuple[str, ...] = ("--out", OUT)) -> Job:
        frames = inputs.frames_of(path)
        network = partial(inputs.segmenter(model), frames[0].load())
        return Job([path, *out, "--model", model], decoding(path), network, len(frames))

    def training() -> Job:
        network = partial(inputs.segmenter(), inputs.images_of(given.image(SMALL))[0])
        words = [rooms(), "--out", OUT, "--steps", TRAINING_STEPS]
        return Job(words, reading(rooms(), "transforms.json"), network, TRAINING_STEPS * PASSES_PER_STEP)

    def one() -> Job:
        return seeing(given.image(SMALL))

    rooms, many = partial(given.rooms, SMALL, given.clips), many_rooms(given)
    yield Command("segment", ONE_IMAGE, one, quick=True, repeats=3)
    yield Command("segment", f"{ONE_IMAGE}, the first run after installing", one, first_ever=True)
    yield Command("segment", "an image of 1920x1080", lambda: seeing(given.image(LARGE)))
    yield Command("segment", many, lambda: seeing(rooms()), quick=True)
    yield Command("segment", f"{inputs.LONG_VIDEO:,} frames of 64x64", lambda: seeing(given.long_video()))
    yield Command("segment", PETS, lambda: seeing(inputs.pets()))
    yield Command("segment", f"{PETS}, the model of `pets`", lambda: seeing(inputs.pets(), inputs.pets_model()))
    yield Command("segment", f"{inputs.LARGE_VIDEO} frames of 1920x1080", lambda: seeing(inputs.large_video()))
    yield Command(
        "segment --track --coco --ply --video", "400 frames of 320x240", lambda: seeing(data_folder("kitchen"))
    )
    for name, out in (("predict", ("--out", OUT)), ("evaluate", ())):
        for size in (TINY, LARGE):
            frames = f"{CLIP_FRAMES} frames of {spelt(size)}"
            yield Command(name, frames, lambda size=size, out=out: seeing(given.rooms(size), out=out))
    yield Command("train", f"{TRAINING_STEPS} steps on {many}", training)


def _recognition(given: Inputs) -> Iterator[Command]:
    def teaching(source: Path) -> Job:
        return Job([source, "--library", OUT], reading(source))

    def knowing(objects: int, *words: object) -> Job:
        folder = inputs.library(objects).folder
        return Job([*words, "--library", folder], reading(folder, "*.safetensors"))

    def recognising(objects: int, size: Size) -> Job:
        job, image = knowing(objects, given.photograph(size)), inputs.images_of(given.photograph(size))[0]
        return Job(job.words, job.reading, partial(inputs.library(objects).recognize, image))

    yield Command("teach", "16,000 triangles", lambda: teaching(ycb_path(OBJECT)))
    yield Command("teach", "a million triangles", lambda: teaching(inputs.dense_mesh(".glb")))
    yield Command("teach", f"{ORBIT}, no masks", lambda: teaching(orbit_folder(OBJECT)))
    yield Command("recognize", "an image of 64x64, 1 known", partial(recognising, 1, TINY), quick=True)
    yield Command("recognize", "an image of 1920x1080, 77 known", partial(recognising, 77, LARGE))
    yield Command("library", "77 known", lambda: Job([folder := inputs.library(77).folder], reading(folder, "*.json")))
    yield Command("reach", "77 known", lambda: knowing(77, ycb_path(OBJECT)))
    exploring = ("--looks", TABLE_LOOKS)
    yield Command("explore", f"{TABLE_LOOKS} looks, 77 known", lambda: knowing(77, ycb_path(OBJECT), *exploring))
