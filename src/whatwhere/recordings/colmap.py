"""COLMAP's sparse models, as text or binary. Poses are world-to-camera, and pixel centres lie at +0.5 as ours do."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.clip import frame_names
from whatwhere.recordings.distortion import Distortion, Model
from whatwhere.recordings.folders import natural_order, visible_entries
from whatwhere.recordings.footage import Footage, file_shot, present
from whatwhere.recordings.images import image_size
from whatwhere.recordings.lens import Lens
from whatwhere.recordings.limits import check_frames
from whatwhere.recordings.paths import as_on_disk
from whatwhere.recordings.poses import StoredPoses, quaternion_poses
from whatwhere.recordings.reading import Reading
from whatwhere.recordings.text import data_lines, numbers

# In the order of COLMAP's ids: the number of focal lengths, our model, and its number of coefficients.
MODELS: dict[str, tuple[int, Model, int]] = {
    "SIMPLE_PINHOLE": (1, "opencv", 0),
    "PINHOLE": (2, "opencv", 0),
    "SIMPLE_RADIAL": (1, "opencv", 1),
    "RADIAL": (1, "opencv", 2),
    "OPENCV": (2, "opencv", 4),
    "OPENCV_FISHEYE": (2, "fisheye", 4),
    "FULL_OPENCV": (2, "opencv", 8),
    "FOV": (2, "fov", 1),
    "SIMPLE_RADIAL_FISHEYE": (1, "fisheye", 1),
    "RADIAL_FISHEYE": (1, "fisheye", 2),
    "THIN_PRISM_FISHEYE": (2, "thin_prism_fisheye", 8),
    "RAD_TAN_THIN_PRISM_FISHEYE": (2, "rad_tan_fisheye", 12),
    "SIMPLE_DIVISION": (1, "division", 1),
    "DIVISION": (2, "division", 1),
    "SIMPLE_FISHEYE": (1, "fisheye", 0),
    "FISHEYE": (2, "fisheye", 0),
    "EUCM": (2, "unified", 2),
}
MODEL_FILES = ("cameras.bin", "images.bin", "cameras.txt", "images.txt")
POINT_BYTES = 24  # x, y and the id of a 3D point.
FOLDERS_ABOVE = 3  # From colmap/sparse/0 up to the folder that holds the images.


@dataclass(frozen=True)
class _View:
    place: str
    name: str
    camera_id: float
    pose: Sequence[float]
    """QW QX QY QZ TX TY TZ."""


def colmap_models(folder: Path) -> list[Path]:
    """The models in a workspace, or the folder itself if it is one."""
    for base in (folder, folder / "sparse", folder / "colmap" / "sparse"):
        if _suffix(base):
            return [base]
        if base.name == "sparse" and base.is_dir() and (models := list(filter(_suffix, visible_entries(base)))):
            return models
    return []


def colmap_footage(models: Sequence[Path], reading: Reading) -> Footage:
    """The images of the largest model, in natural order. Each model has its own scale, so they cannot be mixed."""
    model, views = max(((model, _read_views(model)) for model in models), key=lambda pair: len(pair[1]))
    listing, lenses = model / f"images{_suffix(model)}", _read_lenses(model)
    views.sort(key=lambda view: natural_order(_stem(view.name)))
    folder = _image_folder(model, views, reading)
    paths = [as_on_disk(folder / view.name) for view in views]
    found, notes = present(paths, listing, skip_missing=reading.skip_missing)
    views, paths = [views[index] for index in found], [paths[index] for index in found]
    shots, sizes = [], {}
    for name, view, path in zip(frame_names(_stem(view.name) for view in views), views, paths, strict=True):
        if view.camera_id not in lenses:
            raise WhatwhereError(f"{view.place}: the model has no camera {view.camera_id:g}.")
        if view.camera_id not in sizes:
            sizes[view.camera_id] = image_size(path)
        shots.append(file_shot(name, path, sizes[view.camera_id], lenses[view.camera_id]))
    rows = np.roll([view.pose for view in views], 3, axis=1)
    matrices = quaternion_poses(rows, "wxyz", [view.place for view in views], allow_missing=reading.skip_missing)
    if len(models) > 1:
        notes += (f"Read {model}, the largest of {len(models)} models. To read another, name its folder.",)
    poses = StoredPoses(matrices, world_to_camera=True, quaternion_order="wxyz")
    return Footage(model, shots, poses, layout="colmap", notes=notes)


def _suffix(folder: Path) -> str | None:
    whole = (
        end for end in (".bin", ".txt") if all((folder / f"{kind}{end}").is_file() for kind in ("cameras", "images"))
    )
    return next(whole, None)


def _stem(name: str) -> str:
    return os.path.splitext(PurePosixPath(name).name if name.startswith("/") else name)[0]


def _image_folder(model: Path, views: list[_View], reading: Reading) -> Path:
    if reading.images is not None:
        return Path(reading.images)
    model = Path(os.path.abspath(model))
    for above in (model, *model.parents[:FOLDERS_ABOVE]):
        for folder in (above / "images", above / "input", above):
            if any(os.path.isfile(as_on_disk(folder / view.name)) for view in views):
                return folder
    if not views:
        return model
    raise WhatwhereError(f"The images of {model}, such as {views[0].name}, are not near it. Give --images FOLDER.")


def _read_lenses(model: Path) -> dict[float, Lens]:
    path, lenses = model / f"cameras{_suffix(model)}", {}
    if path.suffix == ".txt":
        for place, line in data_lines(path):
            if len(words := line.split()) < 2:
                raise WhatwhereError(f"{place}: a camera's id and model belong here. The file may be cut short.")
            identity, name, *rest = words
            values = numbers(rest, place, 2 + _parameter_count(name, place))
            lenses[numbers([identity], place)[0]] = _lens(name, values, place)
        return lenses
    with path.open("rb") as file:
        for _ in range(_unpack(file, "Q")[0]):
            camera_id, kind, width, height = _unpack(file, "IiQQ")
            name = list(MODELS)[kind] if 0 <= kind < len(MODELS) else f"number {kind}"
            parameters = _unpack(file, f"{_parameter_count(name, str(path))}d")
            lenses[camera_id] = _lens(name, [width, height, *parameters], f"{path}, camera {camera_id}")
    return lenses


def _parameter_count(name: str, place: str) -> int:
    if name not in MODELS:
        raise WhatwhereError(f"{place}: the camera model {name!r} is not supported. These are: {', '.join(MODELS)}.")
    return MODELS[name][0] + 2 + MODELS[name][2]


def _lens(name: str, values: Sequence[float], place: str) -> Lens:
    focals, model, _ = MODELS[name]
    width, height, *parameters = values
    fx, fy, (cx, cy, *coefficients) = parameters[0], parameters[focals - 1], parameters[focals:]
    if not np.isfinite(parameters).all() or min(int(width), int(height), fx, fy) <= 0:
        raise WhatwhereError(f"{place}: the size and focal length must be positive, and every value finite.")
    return Lens(Camera(int(width), int(height), fx, fy, cx, cy), Distortion(model, tuple(coefficients)))


def _read_views(model: Path) -> list[_View]:
    path = model / f"images{_suffix(model)}"
    return list(_text_views(path) if path.suffix == ".txt" else _binary_views(path))


def _text_views(path: Path) -> Iterator[_View]:
    after_pose = False
    for place, line in data_lines(path):
        # An image's second line lists points. It may be empty, and some tools leave it out.
        if after_pose and re.fullmatch(r"[-+\d.eE\s]+", line):
            after_pose = False
            if len(line.split()) % 3:
                raise WhatwhereError(f"{place}: each point needs 3 numbers. The file may be cut short.")
            continue
        *words, name = line.split(maxsplit=9)
        if len(words) < 9:
            raise WhatwhereError(f"{place}: an image needs 9 numbers and a name. The file may be cut short.")
        _, *pose, camera_id = numbers(words, place)
        after_pose = True
        yield _View(place, name.replace("\\", "/"), camera_id, pose)


def _binary_views(path: Path) -> Iterator[_View]:
    size = path.stat().st_size
    with path.open("rb") as file:
        (count,) = _unpack(file, "Q")
        check_frames(min(count, size), path)
        for _ in range(count):
            identity, *pose, camera_id = _unpack(file, "I7dI")
            name = os.fsdecode(b"".join(iter(lambda: _unpack(file, "c")[0], b"\0")))
            points = _unpack(file, "Q")[0] * POINT_BYTES
            if file.tell() + points > size:
                raise WhatwhereError(f"{path} is cut short or damaged.")
            file.seek(points, os.SEEK_CUR)
            yield _View(f"{path}, image {identity}", name.replace("\\", "/"), camera_id, pose)


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    try:
        return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))
    except struct.error as error:
        raise WhatwhereError(f"{file.name} is cut short or damaged.") from error
