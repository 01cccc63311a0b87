import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.explorations import AWKWARD_NAMES, awkwardly_named, bare, in_another_world, true_exploration
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recognition.capture.support import Plane
from whatwhere.recordings.observation import Observation
from whatwhere.workspace import map_file
from whatwhere.workspace.map_file import read_exploration, write_exploration
from whatwhere.workspace.scene_map import Cloud, Exploration, MappedObject, SceneMap, Step

POSE = [[0.0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]


def small():
    cloud = Cloud(np.array([[1.0, 2, 4], [np.nan, 0, 0]]), np.array([[9, 8, 7], [0, 0, 0]], np.uint8))
    beliefs = {None: 0.25, "null": 0.75, "cup": 1e-9}
    size, box = np.array([4.0, 5, 6]), (40.0, 20.0, 80.0, 10.0)
    mapped = MappedObject(7, "null", 0.75, beliefs, np.array(POSE), size, None, np.eye(6), 2, box, cloud)
    image = np.full((320, 640, 3), (200, 100, 0), np.uint8)
    observation = Observation(image, Camera(640, 320, 500, 500, 320, 160), np.array(POSE))
    step = Step(observation, SceneMap((mapped,), Plane(np.array([0.0, 1, 0]), -2.0), cloud), "found")
    return Exploration((step,), "found", "why", ("null",))


def test_the_files_hold_what_the_docs_say(tmp_path):
    write_exploration(tmp_path, small())
    document = json.loads((tmp_path / "map.json").read_bytes())
    assert [document[key] for key in ("format_version", "status", "reason", "learned")] == [1, "found", "why", ["null"]]
    assert document["support"] == {"normal": [0, 1, 0], "level": -2}
    beliefs = [{"name": name, "probability": p} for name, p in (("null", 0.75), (None, 0.25), ("cup", 1e-9))]
    mapped = {"id": 7, "name": "null", "confidence": 0.75, "probabilities": beliefs, "position": [1, 2, 3]}
    mapped |= {"size": [4, 5, 6], "T_world_object": None, "T_world_box": POSE, "covariance": np.eye(6).tolist()}
    mapped |= {"looks": 2, "box": [40, 20, 80, 10], "cloud": "cloud1"}
    assert document["objects"] == [mapped]
    (step,) = document["steps"]
    assert step["camera"] == {"width": 640, "height": 320, "fx": 500, "fy": 500, "cx": 320, "cy": 160}
    assert (step["T_world_camera"], step["objects"]) == (POSE, [mapped | {"probabilities": beliefs[:2]}])
    with np.load(tmp_path / "map.npz") as arrays:
        assert (arrays["cloud1_points"] + arrays["origin"]).tolist() == [[1, 2, 4]]
        assert arrays["cloud1_colours"].tolist() == [[9, 8, 7]]
        assert arrays[step["picture"]].tobytes().startswith(b"\xff\xd8")


def test_the_camera_and_boxes_are_read_at_the_size_of_the_picture(tmp_path):
    write_exploration(tmp_path, small())
    (step,) = read_exploration(tmp_path).steps
    assert step.observation.camera == Camera(320, 160, 250, 250, 160, 80)
    assert np.abs(step.observation.image - np.full((160, 320, 3), (200, 100, 0))).max() <= 2
    assert step.map.objects[0].box == (20, 10, 40, 5)


def test_any_name_and_a_far_origin_survive(tmp_path):
    written = in_another_world(awkwardly_named())
    write_exploration(tmp_path, written)
    read = read_exploration(tmp_path)
    assert (read.status, read.reason, read.learned) == (written.status, written.reason, AWKWARD_NAMES)
    for before, after in zip(written.steps, read.steps, strict=True):
        assert np.array_equal(after.observation.T_world_camera, before.observation.T_world_camera)
        assert np.abs(after.map.cloud.points - before.map.cloud.points).max() < 1e-3
        for old, new in zip(before.map.objects, after.map.objects, strict=True):
            assert (new.id, new.name, new.probabilities) == (old.id, old.name, pytest.approx(old.probabilities))
            assert np.array_equal(new.T_world_box, old.T_world_box)
            assert np.allclose(new.covariance, old.covariance, rtol=1e-5)
            assert np.array_equal(new.cloud.colours, old.cloud.colours)


def test_hundreds_of_looks_without_objects(tmp_path):
    write_exploration(tmp_path, bare(true_exploration(), 300))
    read = read_exploration(tmp_path)
    assert (len(read.steps), read.map.objects, read.map.support, len(read.map.cloud.points)) == (300, (), None, 0)


def test_only_earlier_clouds_are_thinned(tmp_path, monkeypatch):
    monkeypatch.setattr(map_file, "HISTORY_POINTS", 1000)
    write_exploration(tmp_path, written := true_exploration())
    *earlier, last = (step.map for step in read_exploration(tmp_path).steps)
    clouds = [cloud for scene in earlier for cloud in (scene.cloud, *(each.cloud for each in scene.objects))]
    assert 1000 <= sum(len(cloud.points) for cloud in clouds) <= 1000 + len(clouds)
    assert np.array_equal(last.cloud.colours, written.map.cloud.colours)


def test_a_failed_write_keeps_the_old_map_and_other_files(tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    write_exploration(tmp_path, small())
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    step = small().steps[0]
    unsure = replace(step.map.objects[0], covariance=np.full((6, 6), np.inf))
    with pytest.raises(WhatwhereError, match="NaN or infinity"):
        write_exploration(tmp_path, replace(small(), steps=(replace(step, map=replace(step.map, objects=(unsure,))),)))
    real_open = Path.open

    def full_disk(path, *arguments, **options):
        if "npz" in path.name:
            raise OSError(28, "No space left on device")
        return real_open(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", full_disk)
        with pytest.raises(WhatwhereError, match="No space"):
            write_exploration(tmp_path, true_exploration())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["format_version"], 2, "Upgrade whatwhere"),
        (["format_version"], "1", "not from whatwhere"),
        (["status"], "asleep", '"status" must be one of'),
        (["learned"], [3], '"learned"'),
        (["steps"], [], '"steps" is empty'),
        (["steps", 0], {}, "look 1, has no field 'picture'"),
        (["steps", 0, "camera", "fx"], -1, "look 1: .* finite and positive"),
        (["steps", 0, "picture"], "cloud1_points", "Cannot read the image of .*look 1"),
        (["steps", 0, "T_world_camera", 0, 0], 5, 'look 1, "T_world_camera".* not rigid'),
        (["objects", 0, "name"], 3, '"name" cannot be 3'),
        (["objects", 0, "id"], 0, '"id"'),
        (["objects", 0, "confidence"], 2, "from 0 to 1"),
        (["objects", 0, "size"], [1, 2], '"size" must be 3 finite numbers'),
        (["objects", 0, "covariance", 0, 0], float("nan"), "6 by 6 finite numbers"),
        (["objects", 0, "cloud"], "other", "map.npz has no 'other_points'"),
        (["support", "normal"], [0, 0, 0], "length 1"),
    ],
)
def test_a_damaged_field_is_named(tmp_path, keys, value, message):
    write_exploration(tmp_path, small())
    part = document = json.loads((tmp_path / "map.json").read_bytes())
    for key in keys[:-1]:
        part = part[key]
    part[keys[-1]] = value
    (tmp_path / "map.json").write_text(json.dumps(document))
    with pytest.raises(WhatwhereError, match=message):
        read_exploration(tmp_path)


@pytest.mark.parametrize("name", map_file.FILES)
def test_a_short_or_missing_file_is_named(tmp_path, name):
    write_exploration(tmp_path, small())
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
    with pytest.raises(WhatwhereError, match=f"{name} is (damaged|not valid JSON)"):
        read_exploration(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(WhatwhereError, match=f"Cannot read .*{name}"):
        read_exploration(tmp_path)
