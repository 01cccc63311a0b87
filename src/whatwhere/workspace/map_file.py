"""An exploration on disk: map.json, and map.npz with its clouds and pictures. docs/view.md gives the format."""

import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np
from PIL import Image

from whatwhere.drafts import staged
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.capture.support import Plane
from whatwhere.recordings.images import read_image
from whatwhere.recordings.observation import Observation
from whatwhere.recordings.poses import RIGID_TOLERANCE, parse_poses
from whatwhere.recordings.text import QUOTED, fields_of, read_json
from whatwhere.workspace.scene_map import Cloud, Exploration, MappedObject, SceneMap, Status, Step, posed, shrunk

FORMAT_VERSION = 1
MAP, ARRAYS = FILES = ("map.json", "map.npz")
PICTURE_SIDE, JPEG_QUALITY = 320, 88
HISTORY_POINTS = 1_500_000  # In all clouds but the last look's, which stay whole.
LEAST_PROBABILITY = 1e-4  # Of a name that the history lists.
DIGITS = 6  # Significant ones, of all but poses, whose origin may be far away.


def write_exploration(folder: str | Path, exploration: Exploration) -> None:
    """Write or replace `FILES`, and touch no others. A kill never leaves one run's map with another's clouds."""
    if not exploration.steps:
        raise WhatwhereError("An exploration without a look has no map to write.")
    views = [posed(step.observation) for step in exploration.steps]
    arrays, keys = _cloud_arrays([step.map for step in exploration.steps], views[0][1][:3, 3])
    steps = []
    for number, (step, (camera, T_world_camera)) in enumerate(zip(exploration.steps, views, strict=True), 1):
        arrays[f"look{number}"] = _jpeg(shrunk(step.observation, PICTURE_SIDE).image)
        look = {"status": step.status, "camera": asdict(camera), "T_world_camera": T_world_camera}
        steps.append(look | {"picture": f"look{number}"} | _map_json(step.map, keys, LEAST_PROBABILITY))
    np.savez(packed := io.BytesIO(), allow_pickle=False, **arrays)
    document = {
        "format_version": FORMAT_VERSION,
        "status": exploration.status,
        "reason": exploration.reason,
        "learned": exploration.learned,
        **_map_json(exploration.map, keys, 0.0),
        "arrays_sha256": hashlib.sha256(packed.getvalue()).hexdigest(),
        "steps": steps,
    }
    try:
        text = json.dumps(document, allow_nan=False, default=lambda array: array.tolist()) + "\n"
    except ValueError as error:
        raise WhatwhereError("The map cannot be written, because it holds NaN or infinity.") from error
    with staged(Path(folder, MAP), text.encode()), staged(Path(folder, ARRAYS), packed.getvalue()):
        Path(folder, MAP).unlink(missing_ok=True)


def read_exploration(folder: str | Path) -> Exploration:
    """What `write_exploration` wrote. Images are small, and cameras and image boxes are scaled to match."""
    path = Path(folder, MAP)
    document = read_json(path)
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise WhatwhereError(f'{path} is damaged or not from whatwhere: it has no valid "format_version".')
    if version > FORMAT_VERSION:
        raise WhatwhereError(
            f"{path} has format version {version}, but this whatwhere reads up to {FORMAT_VERSION}. Upgrade whatwhere."
        )
    with fields_of(path):
        arrays = _read_arrays(Path(folder, ARRAYS), document["arrays_sha256"])
        if not (looks := _field(document, "steps", list)):
            raise ValueError('"steps" is empty')
        steps = []
        for number, look in enumerate(looks, 1):
            with fields_of(place := f"{path}, look {number},"):
                steps.append(_read_step(look, arrays, place[:-1]))
        last = steps.pop()
        final = _read_map(document, arrays, _scale(looks[-1], last.observation.image), str(path))
        learned = _field(document, "learned", list)
        if not all(isinstance(name, str) for name in learned):
            raise ValueError('"learned" must hold only names')
        steps.append(Step(last.observation, final, last.status))
        return Exploration(tuple(steps), _status(document), _field(document, "reason", str), tuple(learned))


def _cloud_arrays(maps: list[SceneMap], origin: np.ndarray) -> tuple[dict[str, np.ndarray], dict[Cloud, str]]:
    """Each distinct cloud once, and its key. Points count from a nearby origin, so that float32 is enough."""
    clouds = [[scene.cloud, *(each.cloud for each in scene.objects)] for scene in maps]
    keys = {cloud: f"cloud{n}" for n, cloud in enumerate(dict.fromkeys(c for own in clouds for c in own), 1)}
    earlier = keys.keys() - set(clouds[-1])
    share = min(1.0, HISTORY_POINTS / max(1, sum(len(cloud.points) for cloud in earlier)))
    arrays, rng = {"origin": origin}, np.random.default_rng(0)
    for cloud, key in keys.items():
        kept = np.flatnonzero(np.isfinite(cloud.points).all(axis=1))
        if cloud in earlier and share < 1:
            kept = rng.choice(kept, math.ceil(share * len(kept)), replace=False, shuffle=False)
        arrays[f"{key}_points"] = (cloud.points[kept] - origin).astype(np.float32)
        arrays[f"{key}_colours"] = cloud.colours[kept].astype(np.uint8)
    return arrays, keys


def _jpeg(image: np.ndarray) -> np.ndarray:
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _map_json(scene: SceneMap, keys: Mapping[Cloud, str], least: float) -> dict[str, Any]:
    objects = [
        {
            "id": each.id,
            "name": each.name,
            "confidence": _short(each.confidence),
            "probabilities": [
                {"name": name, "probability": _short(probability)}
                for name, probability in sorted(each.probabilities.items(), key=lambda pair: -pair[1])
                if probability >= least
            ],
            "position": each.position,
            "size": _short(each.size),
            "T_world_object": each.T_world_object,
            "T_world_box": each.T_world_box,
            "covariance": _short(each.covariance),
            "looks": each.looks,
            "box": None if each.box is None else _short(each.box),
            "cloud": keys[each.cloud],
        }
        for each in scene.objects
    ]
    support = None if scene.support is None else asdict(scene.support)
    return {"objects": objects, "support": support, "cloud": keys[scene.cloud]}


def _short(values: Any) -> np.ndarray:
    return np.reshape([float(f"{value:.{DIGITS}g}") for value in np.ravel(values).tolist()], np.shape(values))


def _read_arrays(path: Path, digest: str) -> dict[str, np.ndarray]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise WhatwhereError(f"Cannot read {path}, which has the map's clouds: {error.strerror}.") from error
    if hashlib.sha256(content).hexdigest() != digest:
        raise WhatwhereError(f"{path} is damaged, or belongs to another {MAP}.")
    try:
        return dict(np.load(io.BytesIO(content), allow_pickle=False))
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise WhatwhereError(f"{path} is damaged: {error}.") from error


def _read_step(look: dict[str, Any], arrays: Mapping[str, np.ndarray], place: str) -> Step:
    image = read_image(f"of {place}", content=_stored(arrays, look["picture"]).tobytes())
    try:
        camera = Camera(**look["camera"]).resized(image.shape[1], image.shape[0])
    except WhatwhereError as error:
        raise WhatwhereError(f"{place}: {error}") from error
    observation = Observation(image, camera, _pose(look, "T_world_camera", place))
    return Step(observation, _read_map(look, arrays, _scale(look, image), place), _status(look))


def _scale(look: dict[str, Any], image: np.ndarray) -> np.ndarray:
    """From a box in the camera's pixels to one in the stored picture's."""
    return np.tile([image.shape[1] / look["camera"]["width"], image.shape[0] / look["camera"]["height"]], 2)


def _read_map(fields: dict[str, Any], arrays: Mapping[str, np.ndarray], scale: np.ndarray, place: str) -> SceneMap:
    objects = tuple(
        MappedObject(
            id=_field(each, "id", int),
            name=_field(each, "name", str, type(None)),
            confidence=_probability(each, "confidence"),
            probabilities={
                _field(pair, "name", str, type(None)): _probability(pair, "probability")
                for pair in _field(each, "probabilities", list)
            },
            T_world_box=_pose(each, "T_world_box", place),
            size=_numbers(each, "size", 3),
            T_world_object=None if each["T_world_object"] is None else _pose(each, "T_world_object", place),
            covariance=_numbers(each, "covariance", 6, 6),
            looks=_field(each, "looks", int),
            box=None if each["box"] is None else tuple((_numbers(each, "box", 4) * scale).tolist()),
            cloud=_read_cloud(arrays, each["cloud"]),
        )
        for each in _field(fields, "objects", list)
    )
    if len({each.id for each in objects if 0 < each.id < 2**63}) < len(objects):
        raise ValueError('each object needs its own "id", from 1')
    support = None
    if (plane := fields["support"]) is not None:
        support = Plane(_numbers(plane, "normal", 3), float(_numbers(plane, "level")))
        if abs(np.linalg.norm(support.normal) - 1) > RIGID_TOLERANCE:
            raise ValueError('"normal" must have length 1')
    return SceneMap(objects, support, _read_cloud(arrays, fields["cloud"]))


def _read_cloud(arrays: Mapping[str, np.ndarray], key: str) -> Cloud:
    points, colours = _stored(arrays, f"{key}_points") + _stored(arrays, "origin"), _stored(arrays, f"{key}_colours")
    if points.ndim != 2 or colours.shape != points.shape or colours.dtype != np.uint8 or not np.isfinite(points).all():
        raise ValueError(f"{key} needs three finite numbers and three bytes for each point")
    return Cloud(points, colours)


def _stored(arrays: Mapping[str, np.ndarray], key: str) -> np.ndarray:
    if key not in arrays:
        raise ValueError(f"{ARRAYS} has no {key!r:.{QUOTED}}")
    return arrays[key]


def _field(fields: dict[str, Any], key: str, *types: type) -> Any:
    if type(fields[key]) not in types:
        raise TypeError(f'"{key}" cannot be {fields[key]!r:.{QUOTED}}')
    return fields[key]


def _numbers(fields: dict[str, Any], key: str, *shape: int) -> np.ndarray:
    values = np.array(fields[key], dtype=object)
    numeric = values.shape == shape and all(type(value) in (int, float) for value in values.flat)
    if not numeric or not np.isfinite(values := values.astype(np.float64)).all():
        needed = f"{' by '.join(map(str, shape))} finite numbers" if shape else "a finite number"
        raise ValueError(f'"{key}" must be {needed}, not {fields[key]!r:.{QUOTED}}')
    return values


def _probability(fields: dict[str, Any], key: str) -> float:
    if not 0 <= (value := float(_numbers(fields, key))) <= 1:
        raise ValueError(f'"{key}" must be from 0 to 1, not {value}')
    return value


def _pose(fields: dict[str, Any], key: str, place: str) -> Pose:
    return parse_poses([_numbers(fields, key, 4, 4)], [f'{place}, "{key}"'])[0]


def _status(fields: dict[str, Any]) -> Status:
    if fields["status"] not in get_args(Status):
        raise ValueError(f'"status" must be one of {", ".join(get_args(Status))}, not {fields["status"]!r:.{QUOTED}}')
    return fields["status"]
