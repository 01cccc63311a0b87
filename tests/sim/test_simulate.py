from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Recording
from whatwhere.recordings.truth import read_truth
from whatwhere.sim.rooms import RoomSettings, room_clip
from whatwhere.sim.settings import WORLDS
from whatwhere.sim.simulate import simulate

SMALL = RoomSettings(width=48, height=32, frames=3)


def test_what_is_written_reads_back_as_what_was_rendered(tmp_path, capsys):
    simulate("rooms", tmp_path, clips=3, seed=5, settings=SMALL)
    printed = capsys.readouterr()
    assert not printed.out
    assert "Simulating rooms" in printed.err
    clips = Recording.open(tmp_path).clips
    assert [clip.name for clip in clips] == ["clip_00000", "clip_00001", "clip_00002"]
    rendered = room_clip(SMALL, 5, 2)
    for read, read_back, frame, truth in zip(clips[2].frames, read_truth(clips[2]), *rendered, strict=True):
        assert read.camera == frame.camera
        np.testing.assert_array_equal(read.load(), frame.load())
        np.testing.assert_allclose(read.T_world_camera, frame.T_world_camera, atol=1e-9)
        np.testing.assert_array_equal(read_back.instances, truth.instances)
        np.testing.assert_allclose(read_back.depth, truth.depth, atol=6e-4)


def test_dim_rooms_draws_on_the_same_tiles_for_every_seed(tmp_path):
    (tmp_path / "tiles/greens").mkdir(parents=True)
    (tmp_path / "tiles/LICENSE.txt").write_text("CC0")
    for index in range(9):
        Image.new("RGB", (12, 10), (0, 100 + index, 0)).save(tmp_path / f"tiles/greens/{index}.png")
    settings = replace(WORLDS["dim-rooms"], width=16, height=16, frames=1, patterns=2, object_patterns=2)
    tiles = []
    for seed in range(2):
        out = tmp_path / str(seed)
        simulate("dim-rooms", out, clips=8, seed=seed, textures=tmp_path / "tiles", settings=settings, quiet=True)
        clips = Recording.open(out).clips
        tiles.append(
            {body.material for clip in clips for body in read_truth(clip)[0].objects if "png" in body.material}
        )
        red, green, _ = np.median(clips[0].frames[0].load(), axis=(0, 1))
        assert red < 2
        assert 30 < green < 115
    assert tiles[0] == tiles[1]
    assert len(tiles[0]) == 2


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(WhatwhereError, match="not an empty folder"):
            simulate("rooms", out, clips=1, seed=0)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("world", "options", "message"),
    [
        ("street", {}, "rooms, dim-rooms"),
        ("rooms", {"clips": 0}, "at least 1"),
        ("rooms", {"seed": -1}, "negative"),
        ("dim-rooms", {}, "--textures"),
        ("dim-rooms", {"textures": "missing"}, "no folder"),
        ("rooms", {"textures": "."}, "holds no textures"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, monkeypatch, world, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(WhatwhereError, match=message):
        simulate(world, tmp_path / "out", **{"clips": 1, "seed": 0, "quiet": True} | options)
    assert not any(tmp_path.iterdir())
