import errno
import json

import numpy as np
import pytest
from PIL import Image

from whatwhere.commands.main import main
from whatwhere.recordings.recording import Recording
from whatwhere.recordings.truth import read_truth


@pytest.fixture
def wrist(tmp_path):
    """Images from a camera 0.1 m along a hand's z axis, and the hand's poses in millimetres."""
    (folder := tmp_path / "prise de vue é").mkdir()
    for number in (9, 10):
        Image.new("RGB", (8, 6), (number,) * 3).save(folder / f"f{number}.PNG")
    (tmp_path / "hand.csv").write_text("x;y;z;qx;qy;qz;qw\n1000;0;0;0;0;0;1\n2000;0;0;0;0;0;1\n")
    return folder


def convert(source, out, options=""):
    return main(["convert", str(source), "--out", str(out), *options.split()])


def test_convert_writes_the_native_format(wrist, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = "--poses hand.csv --pose-scale 0.001 --hand-eye 0 0 0.1 0 0 0 -1 --intrinsics 10 11 3.5 2.5 --fps 2"
    assert convert(wrist, "out", options) == 0
    document = json.loads((tmp_path / "out/transforms.json").read_text())
    assert [document[key] for key in ("w", "h", "fl_x", "fl_y", "cx", "cy")] == [8, 6, 10, 11, 4, 3]
    pose = [[1, 0, 0, 2], [0, -1, 0, 0], [0, 0, -1, 0.1], [0, 0, 0, 1]]
    assert document["frames"][1] == {"file_path": "images/f10.png", "time": 0.5, "transform_matrix": pose}
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["images", "transforms.json"]


def test_clips_keep_their_masks_and_truth(tmp_path, capsys):
    for name in ("a", "b"):
        (folder := tmp_path / "in" / name).mkdir(parents=True)
        Image.fromarray(np.eye(4, dtype=np.uint8)).save(folder / "0.png")
        frame = dict.fromkeys(("file_path", "mask_path", "instance_path"), "0.png")
        (folder / "transforms.json").write_text(json.dumps({"frames": [frame]}))
    assert convert(tmp_path / "in", tmp_path / "out") == 0
    assert "give --poses" in capsys.readouterr().err
    clip = Recording.open(tmp_path / "out").clips[1]
    assert clip.name == "b"
    assert (clip.frames[0].load_mask() == np.eye(4)).all()
    assert (read_truth(clip)[0].instances == np.eye(4)).all()


@pytest.mark.parametrize("fault", ["cut short", "full disk", "occupied"])
def test_a_failure_gives_one_line_and_changes_nothing(wrist, tmp_path, monkeypatch, capsys, fault):
    def write_bytes(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if fault == "cut short":
        (wrist / "f10.PNG").write_bytes((wrist / "f10.PNG").read_bytes()[:45])
    if fault == "full disk":
        monkeypatch.setattr(type(wrist), "write_bytes", write_bytes)
    before = sorted(tmp_path.rglob("*"))
    assert convert(wrist, wrist if fault == "occupied" else tmp_path / "out") == 1
    assert capsys.readouterr().err.count("\n") == 1
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("command", ["train", "segment", "predict", "evaluate", "teach", "recognize"])
def test_other_commands_take_the_reading_options(wrist, tmp_path, capsys, command):
    place = {"evaluate": "--model", "teach": "--library", "recognize": "--library"}.get(command, "--out")
    assert main([command, str(wrist), place, str(tmp_path / "out"), "--invert-poses"]) == 1
    assert "no poses for --invert-poses" in capsys.readouterr().err
