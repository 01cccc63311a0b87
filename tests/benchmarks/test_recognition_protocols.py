from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import columns, episodes, eth80
from whatwhere.geometry.viewpoints import look_at, sphere_directions
from whatwhere.recordings.recording import Frame


def test_eth80_tuning_never_touches_a_test_view():
    frames = [Frame(f"{index:02d}", None) for index in reversed(range(41))]
    teaching, test = ([int(frame.name) for frame in half] for half in eth80.split(frames))
    assert test == list(range(2, 41, 4))
    assert len(teaching) == 31
    assert sorted(int(frame.name) for half in eth80.split(frames, tuning=True) for frame in half) == teaching


def test_photographs_keep_their_relative_poses_in_a_new_world_and_lose_their_masks():
    poses = look_at(sphere_directions(5), np.zeros(3))
    frames = [Frame(str(i), lambda i=i: i, None, T, load_mask=lambda: True) for i, T in enumerate(poses)]
    camera = eth80.Photographs(frames, 3, np.random.default_rng(0))
    first = camera.look()
    assert (first.image, first.mask) == (3, None)
    assert not np.allclose(first.T_world_camera, poses[3], atol=0.1)
    camera.move_to(first.T_world_camera @ np.linalg.inv(poses[3]) @ poses[1])
    assert camera.look().image == 1


def test_episodes_resume_after_a_kill_until_the_columns_change(tmp_path, monkeypatch):
    monkeypatch.setattr(episodes, "CACHE", tmp_path)
    monkeypatch.setattr(episodes, "_code_hash", lambda _: "")
    cases, ran = [("mug", 0, index) for index in range(3)], []

    def run(key, chosen):
        records = episodes.resumed(
            "t", SimpleNamespace(key=key, recipe="fast"), chosen, lambda *case: ran.append(case[2]) or {}
        )
        return [record["index"] for record in records]

    run("a", cases[:2])
    (journal,) = (tmp_path / "episodes").iterdir()
    journal.write_text(journal.read_text()[:-5])
    assert run("a", cases) == run("a", cases) == run("b", cases) == [0, 1, 2]
    assert ran == [0, 1, 1, 2, 0, 1, 2]


def test_an_agent_that_stopped_keeps_its_answer():
    records = [{"expected": "a", "answers": ["a"]}, {"expected": None, "answers": ["a", None, "b"]}]
    assert [episodes.accuracy(records, within) for within in (1, 2, 3)] == pytest.approx([0.5, 1, 0.5])


def test_new_shared_weights_change_only_the_fast_recipes_hash(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "WEIGHTS", tmp_path)
    monkeypatch.setattr(columns, "source_hash", lambda *modules: modules)
    hashes = []
    for weights in (b"old", b"new"):
        (tmp_path / "model.safetensors").write_bytes(weights)
        hashes.append([columns.teacher_hash.__wrapped__(recipe, "mesh") for recipe in ("fast", "paper")])
    assert [old == new for old, new in zip(*hashes, strict=True)] == [False, True]
