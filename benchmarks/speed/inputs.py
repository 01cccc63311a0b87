"""What is timed, from the smallest to the largest, each made when it is first needed. And the least way to read it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks import ycb14, ycb77
from benchmarks.cache import cached_recording, source_hash, trained
from benchmarks.columns import ycb_columns, ycb_mesh, ycb_path
from benchmarks.results import Options, data_folder
from benchmarks.rooms import FIRST_TEST_SEED
from benchmarks.still import PETS_SPLIT, pets_start
from whatwhere import Library, Recording, Segmenter
from whatwhere.discovery.model import SHIPPED_MODEL
from whatwhere.exports.video import VideoFile
from whatwhere.recordings.images import IMAGE_SUFFIXES, resize_image, write_image
from whatwhere.recordings.recording import Frame
from whatwhere.sim.settings import RoomSettings
from whatwhere.sim.simulate import simulate
from whatwhere.sim.single import SingleObjectWorld, SingleSettings

Size = tuple[int, int]

TINY, SMALL, PETS, LARGE = (64, 64), (128, 128), (768, 576), (1920, 1080)
CLIP_FRAMES = RoomSettings().frames
LONG_VIDEO, LARGE_VIDEO, PETS_FRAMES = 10_000, 50, PETS_SPLIT[1]
OBJECT = "025_mug"
SUBDIVISIONS = 3  # Each makes four triangles of one, and a scan has 16,000.


@dataclass(frozen=True)
class Inputs:
    """The seed draws the rooms and the views."""

    options: Options

    @property
    def clips(self) -> int:
        """In the larger set of rooms."""
        return 30 if self.options.quick else 200

    def rooms(self, size: Size = SMALL, clips: int = 1) -> Path:
        """Posed clips with ground truth."""
        seed, settings = FIRST_TEST_SEED + self.options.seed, RoomSettings(width=size[0], height=size[1])
        name = f"speed-rooms-{spelt(size)}-{clips}-seed{seed}-{_world_hash()}"
        return cached_recording(name, lambda out: simulate("rooms", out, clips=clips, seed=seed, settings=settings))

    def image(self, size: Size) -> Path:
        """Of a room."""
        return min(self.rooms(size).glob("*/images/*"))

    def long_video(self) -> Path:
        """Of rooms."""
        clips = self.rooms(SMALL, self.clips)
        return _video(f"{clips.name}-{LONG_VIDEO}", lambda: islice(cycle(images_of(clips)), LONG_VIDEO), TINY)

    def world(self, size: Size) -> SingleObjectWorld:
        """One object, as in `ycb77`."""
        return SingleObjectWorld(ycb_mesh(OBJECT), SingleSettings(width=size[0], height=size[1]), self.options.seed)

    def photograph(self, size: Size) -> Path:
        """Of that object."""
        name = f"speed-{OBJECT}-{spelt(size)}-seed{self.options.seed}.png"
        return cached_recording(name, lambda out: write_image(out, self.world(size).look().image))


def spelt(size: Size) -> str:
    """Such as 64x64."""
    return f"{size[0]}x{size[1]}"


def pets() -> Path:
    """A real video."""
    return data_folder("pets") / "vtest.avi"


def large_video() -> Path:
    """Its start, enlarged."""
    return _video(f"speed-pets-{LARGE_VIDEO}", lambda: (each.load() for each in frames_of(pets())[:LARGE_VIDEO]), LARGE)


@cache
def pets_model() -> Path:
    """That of the `pets` benchmark. It works on far more pixels than the shipped one."""
    return trained(pets_start(PETS_SPLIT[0]), minutes=15, still_camera=True)[0]


def dense_mesh(suffix: str) -> Path:
    """A scan, subdivided to a million triangles."""

    def write(out: Path) -> None:
        import trimesh

        mesh = trimesh.load_mesh(ycb_path(OBJECT))
        for _ in range(SUBDIVISIONS):
            mesh = mesh.subdivide()
        out.mkdir()
        mesh.export(out / f"dense{suffix}")

    return cached_recording(f"speed-{OBJECT}-{SUBDIVISIONS}{suffix}", write) / f"dense{suffix}"


@cache
def library(objects: int) -> Library:
    """The one object, or those of `ycb14`, or all."""
    return ycb_columns({1: [OBJECT], 9: ycb14.KNOWN, 77: ycb77.names()}[objects]).library


@cache
def segmenter(model: Path = SHIPPED_MODEL) -> Segmenter:
    """On the CPU, like the floors."""
    return Segmenter.load(model, device="cpu")


def frames_of(path: Path) -> list[Frame]:
    """Of all a recording's clips."""
    return [frame for clip in Recording.open(path).clips for frame in clip.frames]


def images_of(path: Path) -> list[np.ndarray]:
    """Decoded."""
    return [frame.load() for frame in frames_of(path)]


def decoding(path: Path) -> Callable[[], object]:
    """A function that decodes a recording's images, by FFmpeg or OpenCV alone."""
    files = [file for clip in Recording.open(path).clips for file in clip.files]

    def decode() -> None:
        for file in files:
            if Path(file).suffix in IMAGE_SUFFIXES:
                cv2.imread(file)
            else:
                with av.open(file) as video:
                    for _ in video.decode(video=0):
                        pass

    return decode


def reading(path: Path, pattern: str = "*") -> Callable[[], object]:
    """A function that reads the bytes of a file, or of those files in a folder that match."""
    files = [path] if path.is_file() else [file for file in path.rglob(pattern) if file.is_file()]
    return lambda: sum(len(file.read_bytes()) for file in files)


def _video(name: str, images: Callable[[], Iterable[np.ndarray]], size: Size) -> Path:
    def write(out: Path) -> None:
        with VideoFile(out) as video:
            for image in images():
                video.add(resize_image(image, *size))

    return cached_recording(f"{name}-{spelt(size)}.mp4", write)


_world_hash = cache(partial(source_hash, "whatwhere.sim.rooms"))
