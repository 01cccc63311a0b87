"""Ground truth, for scoring only. Nothing that learns may import this module."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float32, Float64, Integer

from whatwhere.errors import WhatwhereError
from whatwhere.recordings import bop, kubric, tum
from whatwhere.recordings.clip import Clip, Frame, LazySequence
from whatwhere.recordings.images import read_floats, read_integers
from whatwhere.recordings.lens import Lens
from whatwhere.recordings.masks import read_mask
from whatwhere.recordings.native import Entry, find_file, read_entries
from whatwhere.recordings.poses import parse_poses
from whatwhere.recordings.text import fields_of, read_json

DEPTH_UNITS_PER_METRE = 1000
TUM_UNITS_PER_METRE = 5000
TUM_SAME_TIME = 0.02  # Seconds; the benchmark's own tolerance in pairing colour with depth.
KUBRIC_SKY = 1e6  # Blender gives a ray that meets nothing a distance of 1e10.


@dataclass(frozen=True, eq=False)
class TrueObject:
    """One object in one frame. `id` is its value in `Truth.instances`."""

    id: int
    shape: str
    material: str
    T_world_object: Float64[np.ndarray, "4 4"]


@dataclass(frozen=True, eq=False)
class Truth:
    """What is known of one frame."""

    depth: Float32[np.ndarray, "h w"] | None = None
    """Metres along the optical axis; 0 is unknown."""
    instances: Integer[np.ndarray, "h w"] | None = None
    """Object ids; 0 is the background."""
    objects: tuple[TrueObject, ...] = ()


def read_truth(clip: Clip) -> Sequence[Truth]:
    """The truth of each of the clip's frames, read when it is indexed. Formats that have none give empty ones."""
    indices = range(len(clip.frames))
    if clip.transforms is not None:
        read = _native_truth(clip.transforms)
    elif clip.folder is not None and clip.layout == "bop":
        read = _bop_truth(clip.folder.absolute(), Path(clip.files[0]).parent.name)
    elif clip.folder is not None and clip.layout in _OUTSIDE_TRUTHS:
        read = _OUTSIDE_TRUTHS[clip.layout](clip.folder.absolute())
    else:
        return LazySequence(lambda _: Truth(), indices)

    def rectified(index: int) -> Truth:
        frame = clip.frames[index]
        try:
            truth = read(frame)
            depth = _rectified(truth.depth, frame.lens, "The depth image")
            return replace(truth, depth=depth, instances=_rectified(truth.instances, frame.lens, "The image of ids"))
        except WhatwhereError as error:
            raise WhatwhereError(f"{clip.transforms or clip.folder}, frame {frame.name}: {error}") from error

    return LazySequence(rectified, indices)


def _rectified(values: np.ndarray | None, lens: Lens, label: str) -> np.ndarray | None:
    return None if values is None else lens.rectify(values, label)


def _native_truth(path: Path) -> Callable[[Frame], Truth]:
    entries = {entry.name: entry for entry in read_entries(path, skip_missing=True)}
    folder = str(path.parent.absolute())

    def read(frame: Frame) -> Truth:
        entry = entries[frame.name]
        depth = _read_map(folder, entry, "depth_file_path")
        return Truth(
            None if depth is None else depth.astype(np.float32) / DEPTH_UNITS_PER_METRE,
            _read_map(folder, entry, "instance_path"),
            _parse_objects(entry.fields.get("objects") or []),
        )

    return read


def _tum_truth(folder: Path) -> Callable[[Frame], Truth]:
    listed = tum.read_image_list(folder / tum.DEPTH_LIST) if (folder / tum.DEPTH_LIST).is_file() else []
    listed = [(time, path) for time, path in listed if path.is_file()]
    times = np.array([time for time, _ in listed])

    def read(frame: Frame) -> Truth:
        delays = np.abs(times - (frame.time or 0.0))
        if not (delays <= TUM_SAME_TIME).any():
            return Truth()
        return Truth(read_integers(listed[delays.argmin()][1]).astype(np.float32) / TUM_UNITS_PER_METRE)

    return read


def _bop_truth(folder: Path, images: str) -> Callable[[Frame], Truth]:
    sensor = bop.sensor_suffix(folder, images)
    cameras, listing = bop.read_by_id(folder / f"scene_camera{sensor}.json"), folder / f"scene_gt{sensor}.json"
    annotations = bop.read_by_id(listing) if listing.is_file() else {}

    def read(frame: Frame) -> Truth:
        depth, instances, objects = None, None, []
        T_world_camera = np.eye(4) if frame.T_world_camera is None else frame.T_world_camera
        for path in (folder / f"depth{sensor}" / f"{frame.name}{suffix}" for suffix in (".png", ".tif")):
            if path.is_file():
                with fields_of(f"scene_camera{sensor}.json"):
                    scale = float(cameras[int(frame.name)].get("depth_scale", 1)) * bop.METRES_PER_UNIT
                depth = read_floats(path) * np.float32(scale)
        with fields_of(listing.name):
            for index, fields in enumerate(annotations.get(int(frame.name), [])):
                pose = T_world_camera @ bop.bop_pose(fields, "m2c", listing.name)
                objects.append(TrueObject(index + 1, f"obj_{fields['obj_id']:06d}", "", pose))
                if (path := folder / f"mask_visib{sensor}" / f"{frame.name}_{index:06d}.png").is_file():
                    instances = np.where(read_mask(path), np.int32(index + 1), 0 if instances is None else instances)
        return Truth(depth, instances, tuple(objects))

    return read


def _kubric_truth(folder: Path) -> Callable[[Frame], Truth]:
    with fields_of(path := folder / kubric.METADATA):
        bodies = []
        for index, fields in enumerate(read_json(path).get("instances", [])):
            shape, material = fields.get("shape", fields.get("asset_id", "")), fields.get("material", "")
            bodies.append((str(shape), str(material), kubric.kubric_poses(fields, f"{path}, instance {index}")))

    def read(frame: Frame) -> Truth:
        number, depth = kubric.frame_number(frame.name), None
        distances, ids = folder / f"depth_{number:05d}.tiff", folder / f"segmentation_{number:05d}.png"
        if distances.is_file() and frame.camera is not None:
            distance = read_floats(distances)
            frame.lens.check_size((distance.shape[1], distance.shape[0]), str(distances))
            depth = kubric.axial_depth(np.where(distance < KUBRIC_SKY, distance, 0), frame.camera)
        with fields_of(kubric.METADATA):
            objects = [TrueObject(n, shape, stuff, poses[number]) for n, (shape, stuff, poses) in enumerate(bodies, 1)]
        return Truth(depth, read_integers(ids) if ids.is_file() else None, tuple(objects))

    return read


_OUTSIDE_TRUTHS = {"tum": _tum_truth, "kubric": _kubric_truth}


def _read_map(folder: str, entry: Entry, key: str) -> Integer[np.ndarray, "h w"] | None:
    return None if entry.fields.get(key) is None else read_integers(find_file(folder, entry.fields, key))


def _parse_objects(listed: Any) -> tuple[TrueObject, ...]:
    try:
        ids = [int(fields["id"]) for fields in listed]
        poses = parse_poses([fields["T_world_object"] for fields in listed], [f"object {number}" for number in ids])
    except (KeyError, TypeError, ValueError) as error:
        raise WhatwhereError('Each of "objects" needs a whole-number "id" and a "T_world_object".') from error
    return tuple(
        TrueObject(number, str(fields.get("shape", "")), str(fields.get("material", "")), pose)
        for number, fields, pose in zip(ids, listed, poses, strict=True)
    )
