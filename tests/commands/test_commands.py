import json
import runpy
import shutil
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from whatwhere.commands.files import write_masks
from whatwhere.commands.info import Info
from whatwhere.commands.main import main
from whatwhere.commands.train import LEARNING_FAILED
from whatwhere.discovery.health import Health
from whatwhere.discovery.segmentation import Segmentation
from whatwhere.sim.settings import RoomSettings
from whatwhere.sim.simulate import simulate

TINY_PAPER = ("--recipe", "paper", "--width", 0.05, "--batch", 2, "--steps", 2)


def whatwhere(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms") / "a<b>&[red]"
    simulate("rooms", folder, clips=2, seed=0, settings=RoomSettings(width=80, height=60, frames=5), quiet=True)
    return folder


@pytest.fixture(scope="module", params=[TINY_PAPER, ("--steps", 3)], ids=["paper", "fast"])
def model(request, rooms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    assert whatwhere("train", rooms, "--out", folder, *request.param) in (0, LEARNING_FAILED)
    return folder


@pytest.fixture
def photos(rooms, tmp_path):
    return Path(shutil.copytree(rooms / "clip_00000" / "images", tmp_path / "photos"))


def test_help_does_not_import_torch():
    script = "import sys\nfrom whatwhere.commands.main import main\ntry: main(['--help'])\nfinally: print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "segment" in words
    assert "torch" not in words


def test_segment_as_a_program_writes_its_files_without_the_slowest_imports(photos, tmp_path):
    script = "import sys\nfrom whatwhere.commands.main import main\nmain()\nprint(*sys.modules)"
    command = [sys.executable, "-c", script, "segment", photos / "00000.png", "--out", tmp_path / "out"]
    words = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert len(list((tmp_path / "out").iterdir())) == 4
    assert not {"torch._dynamo", "trimesh", "matplotlib", "scipy.optimize"} & set(words)


def test_train_leaves_a_model_and_a_report_with_names_as_text(model):
    assert {path.name for path in model.iterdir()} == {"config.json", "model.safetensors", "report.html"}
    report = (model / "report.html").read_text()
    assert "a&lt;b&gt;&amp;[red]" in report
    assert "data:image/png" in report


def test_failed_learning_is_said_and_the_model_is_still_saved(rooms, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("whatwhere.discovery.train.check_health", lambda *_: Health(1, 0.1, 0.5, error_ratio=2))
    assert whatwhere("train", rooms, "--out", tmp_path, *TINY_PAPER) == LEARNING_FAILED
    assert "Learning has failed" in capsys.readouterr().err
    assert "Learning has failed" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "model.safetensors").exists()


def test_segment_writes_four_files_a_frame_that_agree(rooms, model, tmp_path):
    assert whatwhere("segment", rooms, "--out", tmp_path, "--model", model) == 0
    for image in rooms.glob("*/images/*.png"):
        stem = tmp_path / image.parents[1].name / image.stem
        masks, depth = np.array(Image.open(f"{stem}.masks.png")), np.load(f"{stem}.depth.npy")
        assert (masks.dtype, depth.dtype, masks.shape, depth.shape) == (np.uint8, np.float32, (60, 80), (60, 80))
        assert Image.open(f"{stem}.overlay.png").size == (80, 60)
        objects = json.loads(Path(f"{stem}.json").read_text())["objects"]
        assert [found["id"] for found in objects] == np.unique(masks[masks > 0]).tolist()
        for found in objects:
            assert list(found) == ["id", "box", "score", "position", "yaw"]
            rows, columns = np.nonzero(masks == found["id"])
            assert found["box"] == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    assert len(list(tmp_path.glob("*/*"))) == 4 * 10


def test_segment_reads_a_video_and_says_that_its_shape_is_another(model, tmp_path, capsys):
    with av.open(str(tmp_path / "wide.mp4"), "w") as video:
        stream = video.add_stream("mpeg4", rate=10, width=160, height=48)
        for level in (40, 120, 200):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 160, 3), level, np.uint8), "rgb24")))
        video.mux(stream.encode())
    assert whatwhere("segment", tmp_path / "wide.mp4", "--model", model, "--out", tmp_path / "out") == 0
    assert [np.load(path).shape for path in (tmp_path / "out").glob("*.depth.npy")] == [(48, 160)] * 3
    assert "3 of them have another shape" in capsys.readouterr().err


def test_a_killed_run_resumes_with_the_frames_that_it_had_searched(rooms, tmp_path, capsys):
    arguments = ["train", str(rooms), "--out", str(tmp_path)]
    lessons = tmp_path / "checkpoint" / "lessons"
    with subprocess.Popen([sys.executable, "-m", "whatwhere", *arguments], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(lessons.glob("*.safetensors")):
            time.sleep(0.05)
        process.kill()
    assert any(lessons.glob("*.safetensors"))
    assert whatwhere(*arguments, "--steps", 2) in (0, LEARNING_FAILED)
    assert "Resuming" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.json", "model.safetensors", "report.html"]


def test_segment_replaces_nothing_unasked_and_never_an_input(photos, model, capsys):
    image = sorted(photos.iterdir())[-1]
    labels = image.with_suffix(".json")
    labels.write_text("mine")
    assert whatwhere("segment", image, "--out", photos, "--model", model) == 1
    assert labels.read_text() == "mine"
    assert whatwhere("segment", image, "--out", photos, "--model", model, "--overwrite") == 0
    before = {path: path.read_bytes() for path in photos.iterdir()}
    assert whatwhere("segment", photos, "--out", photos, "--model", model, "--overwrite") == 1
    assert "would replace the input" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in photos.iterdir()}


@pytest.mark.parametrize(("count", "dtype"), [(255, np.uint8), (256, np.uint16)])
def test_masks_take_16_bits_only_when_they_must(tmp_path, count, dtype):
    masks = np.arange(count + 1, dtype=np.int32)[None]
    write_masks(tmp_path / "masks.png", Segmentation(masks, masks * 1.0, (None,) * count))
    read = np.array(Image.open(tmp_path / "masks.png"))
    assert read.dtype == dtype
    assert np.array_equal(read, masks)


def test_predict_writes_frames_flow_and_velocities(rooms, model, tmp_path):
    assert whatwhere("predict", rooms / "clip_00000", "--out", tmp_path, "--model", model) == 0
    stems = sorted(path.stem for path in (rooms / "clip_00000" / "images").iterdir())
    assert sorted(path.stem for path in tmp_path.glob("*.json")) == stems[1:-1]
    listing = json.loads((tmp_path / f"{stems[1]}.json").read_text())
    assert (listing["previous"], listing["next"]) == (stems[0], stems[2])
    assert all(len(found["velocity"]) == 3 for found in listing["objects"])
    assert np.load(tmp_path / f"{stems[1]}.flow.npy").shape == (60, 80, 2)
    assert Image.open(tmp_path / f"{stems[1]}.next.png").size == (80, 60)


def test_json_output_is_only_json(rooms, model, capsys):
    assert whatwhere("evaluate", rooms, "--model", model, "--predictions", 2, "--json") == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["images"], scores["prediction"]["frames"]) == (10, 2)
    assert whatwhere("info", "--model", model, "--json") == 0
    assert json.loads(capsys.readouterr().out)["camera"]["width"] == 80


def test_the_shipped_weights_work_on_rooms_and_say_what_they_are_for(tmp_path, capsys):
    assert whatwhere("simulate", "rooms", "--out", tmp_path, "--clips", 4, "--seed", 2000) == 0
    assert whatwhere("evaluate", tmp_path, "--predictions", 0, "--json") == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["iou"] > 0.6
    assert "whatwhere train" in printed.err


def test_the_demo_replaces_only_an_earlier_demo(tmp_path):
    page = tmp_path / "index.html"
    page.write_text("mine")
    assert whatwhere("demo", "--out", tmp_path, "--clips", 1) == 1
    assert page.read_text() == "mine"
    page.unlink()
    for _ in range(2):
        assert whatwhere("demo", "--out", tmp_path, "--clips", 1, "--only", "discovery") == 0
    assert "IoU" in page.read_text()
    assert Image.open(tmp_path / "overview.png").width > 1000


def test_the_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "discover.py"))
    assert "m ahead" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing", "does not exist"),
        ("train empty", "holds no"),
        ("train photos", "pose"),
        ("train photos --width 0.5", "only to --recipe paper"),
        ("segment broken.png", "Cannot read"),
        ("segment photos --model empty", "not a model"),
        ("predict photos", "no camera pose"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(photos, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    Path("broken.png").write_text("not an image")
    assert whatwhere(*arguments.split(), "--out", "out") == 1
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert message in line
    assert not printed.out
    assert not Path("out").exists()


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 1)])
def test_ctrl_c_and_a_full_disk_give_no_traceback(monkeypatch, capsys, error, status):
    def fail(self):
        raise error

    monkeypatch.setattr(Info, "run", fail)
    assert whatwhere("info") == status
    assert len(capsys.readouterr().err.splitlines()) == 1
