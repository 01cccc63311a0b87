import math

import numpy as np

from benchmarks import cache
from benchmarks.baselines import plane_warp
from benchmarks.kitchen import split
from benchmarks.results import target
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Clip, Frame


def test_kitchen_blocks_are_joined_and_never_shared():
    training, test = split(Clip("", [Frame(str(index), None) for index in range(400)]))
    assert [(clip.name, len(clip.frames)) for clip in training] == [("0", 75), ("100", 75), ("200", 75), ("300", 75)]
    assert [(clip.name, len(clip.frames)) for clip in test] == [("75", 25), ("175", 25), ("275", 25), ("375", 25)]


def test_the_plane_warp_shifts_by_the_parallax_and_repeats_the_border():
    camera, moved = Camera.from_fov(16, 16, math.pi / 2), np.eye(4)
    moved[0, 3] = 1.0  # With a focal length of 8 pixels, two pixels at a depth of 4.
    image = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    warped = plane_warp(image, Frame("a", None, camera, np.eye(4)), Frame("b", None, camera, moved), 4.0)
    assert np.array_equal(warped, image[:, [*range(2, 16), 15, 15]])


def test_the_source_hash_follows_imports_and_ignores_comments(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SOURCE", tmp_path)
    (tmp_path / "whatwhere").mkdir()
    (tmp_path / "whatwhere" / "learner.py").write_text("from whatwhere.part import rate")
    hashes = []
    for text in ("rate = 1", "rate = 1  # Per step.", "rate = 2"):
        (tmp_path / "whatwhere" / "part.py").write_text(text)
        hashes.append(cache.source_hash("whatwhere.learner"))
    assert hashes[0] == hashes[1] != hashes[2]


def test_an_undefined_figure_misses_its_target():
    assert [target(figure, ">=", 0.5)["met"] for figure in (0.5, 0.4, None)] == [True, False, False]
