from itertools import combinations

import numpy as np
import pytest
import trimesh

from whatwhere.commands.main import main
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Recording
from whatwhere.recordings.truth import read_truth
from whatwhere.render.objects import built_in_object
from whatwhere.sim.pushes import PushSettings, push_clip

BALL_RADIUS = 0.04


def test_most_objects_slide_steadily_at_a_few_pixels_a_frame_and_touch_nothing():
    speeds, counts = [], set()
    for index in range(20):
        frames, truths = push_clip([built_in_object("ball")], PushSettings(width=16, height=16), 0, index)
        paths = np.array([[body.T_world_object[:3, 3] for body in truth.objects] for truth in truths]).swapaxes(0, 1)
        counts.add(len(paths))
        assert truths[3].instances.any()
        np.testing.assert_allclose(paths[..., 2], BALL_RADIUS)
        np.testing.assert_allclose(np.diff(paths, 2, axis=1), 0, atol=1e-12)
        assert np.abs(paths[..., :2]).max() < 0.5 - BALL_RADIUS
        eyes = np.array([frame.T_world_camera[:3, 3] for frame in frames])
        assert all(np.linalg.norm(a - b, axis=1).min() > 2 * BALL_RADIUS for a, b in combinations([*paths, eyes], 2))
        rays = paths[:, 3:5] - eyes[3]
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        speeds += list(frames[0].camera.resized(128, 128).fx * np.linalg.norm(rays[:, 1] - rays[:, 0], axis=-1))
    moving = np.array([speed for speed in speeds if speed > 0])
    assert counts == {1, 2, 3, 4, 5}
    assert 0.7 < len(moving) / len(speeds) < 0.95
    assert 0.7 < moving.min() < moving.max() < 4.3


def test_the_command_pushes_mesh_files(tmp_path, capsys):
    trimesh.creation.box((80, 60, 100)).export(tmp_path / "crate.stl")
    command = ["simulate", "table", f"--out={tmp_path / 'out'}", "--clips=1", "--meshes", str(tmp_path / "crate.stl")]
    assert main(command) == 1
    assert "--meshes is for table --pushed" in capsys.readouterr().err
    assert main([*command, "--pushed", "--units=mm"]) == 0
    truths = read_truth(Recording.open(tmp_path / "out").clips[0])
    assert len(truths) == 7
    assert {(body.shape, body.T_world_object[2, 3]) for body in truths[0].objects} == {("crate", 0.05)}


def test_objects_that_cannot_fit_are_refused():
    with pytest.raises(WhatwhereError, match="larger table"):
        push_clip([built_in_object("ball")], PushSettings(table=0.05), 0, 0)
