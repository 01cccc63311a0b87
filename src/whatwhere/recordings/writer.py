"""The writer of the native format."""

import json
from collections.abc import Iterable
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from whatwhere.drafts import write_whole
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.clip import Frame, frame_names
from whatwhere.recordings.images import write_image
from whatwhere.recordings.native import FLIP_AXES, TRANSFORMS
from whatwhere.recordings.truth import DEPTH_UNITS_PER_METRE, Truth

LARGEST_VALUE = np.iinfo(np.uint16).max
OBJECT_DECIMALS = 6  # Micrometres. Parsing longer numbers would slow the opening of large data sets.


def write_clip(folder: str | Path, frames: Iterable[Frame], truths: Iterable[Truth] | None = None) -> None:
    """Write frames, one at a time, into a folder that holds no recording yet.

    transforms.json appears last and whole, so an interrupted clip is never taken for a finished one.
    """
    folder = Path(folder)
    if (folder / TRANSFORMS).exists():
        raise WhatwhereError(f"{folder} already holds a recording. Choose another folder.")
    entries, cameras, names = [], [], set()
    try:
        for frame, truth in zip(frames, repeat(Truth()) if truths is None else truths, strict=truths is not None):
            if frame.name.casefold() in names or frame_names([frame.name]) != [frame.name]:
                raise WhatwhereError(f"The frame name {frame.name!r} is repeated, or is not safe as a file name.")
            names.add(frame.name.casefold())
            entries.append(_write_frame(folder, frame) | _write_truth(folder, frame.name, truth))
            cameras.append(frame.camera)
        if not entries:
            raise WhatwhereError(f"There are no frames to write to {folder}.")
        if len(set(cameras)) == 1:
            document = _intrinsics(cameras[0]) | {"frames": entries}
        else:
            document = {"frames": [entry | _intrinsics(camera) for entry, camera in zip(entries, cameras, strict=True)]}
        text = json.dumps(document).replace('{"file_path"', '\n{"file_path"') + "\n"
        write_whole(folder / TRANSFORMS, text.encode())
    except OSError as error:
        raise WhatwhereError(f"Cannot write {error.filename or folder}: {error.strerror}.") from error


def _write_frame(folder: Path, frame: Frame) -> dict[str, Any]:
    entry: dict[str, Any] = {"file_path": _write_png(folder, "images", frame.name, frame.load())}
    if frame.load_mask is not None:
        entry["mask_path"] = _write_png(
            folder, "masks", frame.name, np.where(frame.load_mask(), 255, 0).astype(np.uint8)
        )
    if frame.time is not None:
        entry["time"] = float(frame.time)
    if frame.T_world_camera is not None:
        entry["transform_matrix"] = (frame.T_world_camera * FLIP_AXES).tolist()
    return entry


def _write_truth(folder: Path, name: str, truth: Truth) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    if truth.depth is not None:
        depth = np.rint(truth.depth * DEPTH_UNITS_PER_METRE)
        depth = np.where((depth > 0) & (depth <= LARGEST_VALUE), depth, 0)  # What 16 bits cannot hold is unknown.
        entry["depth_file_path"] = _write_png(folder, "depth", name, depth.astype(np.uint16))
    if truth.instances is not None:
        low, high = truth.instances.min(), truth.instances.max()
        if low < 0 or high > LARGEST_VALUE:
            raise WhatwhereError(f"Instance ids must lie in 0..{LARGEST_VALUE}, but frame {name} has {low}..{high}.")
        ids = truth.instances.astype(np.min_scalar_type(int(high)))
        entry["instance_path"] = _write_png(folder, "instances", name, ids)
    if truth.objects:
        entry["objects"] = [
            {
                "id": int(body.id),
                "shape": body.shape,
                "material": body.material,
                "T_world_object": np.asarray(body.T_world_object, np.float64).round(OBJECT_DECIMALS).tolist(),
            }
            for body in truth.objects
        ]
    return entry


def _write_png(folder: Path, kind: str, name: str, pixels: np.ndarray) -> str:
    (folder / kind).mkdir(parents=True, exist_ok=True)
    relative = f"{kind}/{name}.png"
    if (folder / relative).exists():
        raise WhatwhereError(f"{folder / relative} already exists. Choose another folder.")
    write_image(folder / relative, pixels)
    return relative


def _intrinsics(camera: Camera | None) -> dict[str, Any]:
    if camera is None:
        return {}
    lengths = {"fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx, "cy": camera.cy}
    return {"w": int(camera.width), "h": int(camera.height)} | {key: float(value) for key, value in lengths.items()}
