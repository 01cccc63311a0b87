import json
import math
from dataclasses import replace

import pytest

from whatwhere.discovery.paper.learner import PaperLearner
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.train import train
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Clip, Recording
from whatwhere.sim.settings import RoomSettings
from whatwhere.sim.simulate import simulate

TINY = PaperRecipe(width=0.05, batch=2, pixels=48 * 48)


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms")
    simulate("rooms", folder, clips=2, seed=0, settings=RoomSettings(width=64, height=64), quiet=True)
    return Recording.open(folder)


def run(recording, out, **options):
    return train(recording, out, **{"recipe": TINY, "steps": 3, "quiet": True} | options)


def interrupt(monkeypatch, recording, out, **options):
    """Press Ctrl-C during the third step."""
    losses = PaperLearner.losses

    def interrupted(self, progress):
        if progress > 0.5:
            raise KeyboardInterrupt
        return losses(self, progress)

    with monkeypatch.context() as patch:
        patch.setattr(PaperLearner, "losses", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run(recording, out, **options)


def with_frames(recording, change):
    return Recording([Clip("", change(list(recording.clips[0].frames)))])


def test_only_the_same_run_resumes_and_its_checkpoint_is_then_removed(rooms, tmp_path, monkeypatch):
    interrupt(monkeypatch, rooms, tmp_path)
    with pytest.raises(WhatwhereError, match="another seed"):
        run(rooms, tmp_path, seed=1)
    with pytest.raises(WhatwhereError, match="another recipe"):
        run(rooms, tmp_path, recipe=replace(TINY, slots=2))
    with pytest.raises(WhatwhereError, match="another recording"):
        run(Recording(rooms.clips[:1]), tmp_path)

    described = json.loads((path := tmp_path / "checkpoint/run.json").read_text())
    del described["recipe"][1]["slots"]  # As a version from before that setting would have left it.
    path.write_text(json.dumps(described))
    calls, losses = [], PaperLearner.losses
    monkeypatch.setattr(PaperLearner, "losses", lambda self, progress: calls.append(progress) or losses(self, progress))
    result = run(rooms, tmp_path)
    assert calls == [pytest.approx(2 / 3)]
    assert [row["step"] for row in result.history] == [1, 2, 3]
    assert {path.name for path in tmp_path.iterdir()} == {"config.json", "model.safetensors"}


def test_a_model_is_replaced_only_when_asked_and_only_by_a_finished_one(rooms, tmp_path, monkeypatch):
    weights = tmp_path / "model.safetensors"
    weights.write_text("old")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(WhatwhereError, match="already holds a model"):
        run(rooms, tmp_path)
    interrupt(monkeypatch, rooms, tmp_path, overwrite=True)
    assert weights.read_bytes() == b"old"
    run(rooms, tmp_path, overwrite=True)
    assert weights.read_bytes() != b"old"
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_other_files_are_safe(rooms, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(WhatwhereError, match="not empty"):
        run(rooms, tmp_path)
    with pytest.raises(WhatwhereError, match="not a folder"):
        run(rooms, tmp_path / "notes.txt" / "model")
    (tmp_path / "checkpoint").mkdir()
    (tmp_path / "checkpoint" / "theirs.pt").write_text("mine")
    with pytest.raises(WhatwhereError, match="not a whatwhere checkpoint"):
        run(rooms, tmp_path, overwrite=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 0}, "positive"),
        ({"minutes": math.nan}, "positive"),
        ({"minutes": 1e-9}, "no time"),
        ({"seed": -1}, "seed"),
        ({"recipe": "slow"}, "'fast' or 'paper'"),
    ],
)
def test_bad_options_write_nothing(rooms, tmp_path, options, message):
    with pytest.raises(WhatwhereError, match=message):
        run(rooms, tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())


def unreadable():
    raise WhatwhereError("Cannot read the image.")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frames: [], "too short"),
        (lambda frames: frames[:2], "too short"),
        (lambda frames: [replace(frame, T_world_camera=None) for frame in frames], "pose"),
        (lambda frames: [*frames, *frames[::-1], replace(frames[0], load=unreadable)], "Cannot read"),
    ],
)
def test_bad_recordings_write_nothing(rooms, tmp_path, change, message):
    with pytest.raises(WhatwhereError, match=message):
        run(with_frames(rooms, change), tmp_path / "model")
    assert not list(tmp_path.iterdir())
