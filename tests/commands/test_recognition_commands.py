"""teach, recognize, reach, library, the demo and the example, with the fast recipe."""

import json
import math
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from whatwhere import Library
from whatwhere.commands.main import main
from whatwhere.commands.reach import NOT_REACHED
from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recordings.recording import Frame
from whatwhere.recordings.writer import write_clip
from whatwhere.render.objects import built_in_object
from whatwhere.report.active import ARM, recognition_sections
from whatwhere.sim.single import SingleObjectWorld

KEYS = ["image", "name", "confidence", "box", "T_object_camera", "T_world_object", "T_camera_next", "others"]


@pytest.fixture
def whatwhere(capsys):
    """Runs a command, and gives its status, its lines of output and its messages."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        lines = printed.out.splitlines()
        return status, [*map(json.loads, lines)] if "--json" in arguments else lines, printed.err

    return run


@pytest.fixture(scope="module")
def mug(tmp_path_factory):
    """A recording of three views, and the world that it was made in."""
    world = SingleObjectWorld(built_in_object("mug"), replace(ARM, width=160, height=128), seed=100)
    handle_in_sight = ((0.2, 1, 0.6), (0.5, -1, 0.5), (1, 0.6, 0.7))
    views = [world.render(world.random_view(world.T_world_object[:3, :3] @ side)) for side in handle_in_sight]
    folder = tmp_path_factory.mktemp("mug")
    write_clip(
        folder, [Frame(f"v{n}", each.image.copy, each.camera, each.T_world_camera) for n, each in enumerate(views)]
    )
    return folder, world


def test_a_recording_gives_the_pose_in_its_world(whatwhere, built_in_library, mug):
    folder, world = mug
    status, lines, _ = whatwhere("recognize", folder, "--library", built_in_library.folder, "--json")
    assert (status, [list(line) for line in lines]) == (0, [KEYS] * 3)
    assert [line["image"] for line in lines] == ["v0", "v1", "v2"]
    assert (lines[-1]["name"], lines[-1]["T_camera_next"]) == ("mug", None)
    found = np.array(lines[-1]["T_world_object"])
    assert turn_between(found, world.T_world_object) < math.radians(5)
    assert found[:3, 3] == pytest.approx(world.T_world_object[:3, 3], abs=0.01)


def test_images_get_poses_only_with_intrinsics(whatwhere, built_in_library, mug):
    command = ("recognize", mug[0] / "images" / "v0.png", "--library", built_in_library.folder)
    _, (bare,), _ = whatwhere(*command, "--json")
    _, (lent,), _ = whatwhere(*command, "--json", "--camera", mug[0] / "transforms.json")
    assert bare["name"] == lent["name"] == "mug"
    assert bare["T_object_camera"] is bare["T_world_object"] is bare["T_camera_next"] is lent["T_world_object"] is None
    assert np.shape(lent["T_object_camera"]) == (4, 4)
    assert whatwhere(*command)[1][0].startswith("v0  mug")


def test_reach_arrives_in_a_simulated_world(whatwhere, built_in_library, tmp_path):
    command = ("reach", "mug", "--library", built_in_library.folder, "--out", tmp_path, "--seed", 100)
    status, (result,), _ = whatwhere(*command, "--json")
    assert (status, result["goal"], result["status"]) == (0, "mug", "arrived")
    assert result["error"]["degrees"] < 3
    assert json.loads((tmp_path / "reach.json").read_text()) == result
    assert Image.open(tmp_path / "reach.png").width > 400
    assert "--overwrite" in whatwhere(*command)[2]


def test_reach_finds_a_recordings_frame_and_fails_on_another_object(whatwhere, built_in_library, mug, tmp_path):
    options = ("--library", built_in_library.folder, "--goal", mug[0] / "images" / "v2.png", "--json")
    status, (result,), _ = whatwhere(
        "reach", mug[0], *options, "--out", tmp_path / "a", "--arrival-degrees", 2, "--arrival-share", 0.04
    )
    frames = json.loads((mug[0] / "transforms.json").read_text())["frames"]
    assert status == 0
    assert np.array(result["steps"][-1]["T_world_camera"])[:, 3] == pytest.approx(
        np.array(frames[2]["transform_matrix"])[:, 3]
    )
    status, (result,), _ = whatwhere("reach", "tea-box", *options, "--out", tmp_path / "b", "--seed", 100)
    assert (status, result["status"]) == (NOT_REACHED, "unreachable")
    assert "shows 'mug'" in result["reason"]


def test_teach_rename_list_and_remove(whatwhere, tmp_path):
    (tmp_path / "wedge.obj").write_text("v 0 0 0\nv 80 0 0\nv 0 60 0\nv 0 0 40\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")
    folder = tmp_path / "library"
    command = ("teach", tmp_path / "wedge.obj", "--library", folder, "--units", "mm", "--seconds", 3)
    status, (taught,), _ = whatwhere(*command, "--json")
    assert (status, taught["name"], taught["T_world_object"]) == (0, "wedge", np.eye(4).tolist())
    assert taught["size"] == pytest.approx([0.08, 0.06, 0.04], abs=0.004)
    assert Path(taught["sheet"]).is_file()
    assert "already has" in whatwhere(*command)[2]
    assert whatwhere("library", folder, "--rename", "wedge", "None")[0] == 0
    assert whatwhere("library", folder)[1][0].startswith("None  fast")
    assert whatwhere("library", folder, "--remove", "None", "--json")[:2] == (0, [{"objects": []}])


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_a_damaged_column_is_named(whatwhere, built_in_library, mug, tmp_path, file):
    folder = shutil.copytree(built_in_library.folder, tmp_path / "library")
    path = Library(folder).entry("tea-box").folder / file
    path.write_bytes(path.read_bytes()[:50])
    status, lines, message = whatwhere("recognize", mug[0], "--library", folder)
    assert (status, lines, message.count("\n")) == (1, [], 1)
    assert "'tea-box'" in message


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("teach teapot --library new", "not a built-in object"),
        ("teach missing.obj --library new", "Cannot read"),
        ("teach mug --library new --box 1 1 5 5", "A mesh needs none"),
        ("teach mug --library new --units mm", "only to a mesh file"),
        ("teach mug --library new --seconds 0", "positive"),
        ("teach mug --library photo.png", "is a file"),
        ("teach photo.png --library new", "pose"),
        ("recognize photo.png --library new", "does not exist"),
        ("recognize photo.png --library .", "has no objects"),
        ("recognize photo.png --library . --camera photo.png", "not a valid"),
        ("recognize photo.png --library . --camera camera.json", "intrinsics are for 64x48"),
        ("reach photo.png --library .", "camera poses"),
        ("reach mug --library . --goal reach.png --out . --overwrite", "replace the input"),
        ("library new", "does not exist"),
        ("library . --remove photo.png", "has no object"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(whatwhere, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    for name in ("photo.png", "reach.png"):
        Image.new("RGB", (32, 32)).save(name)
    Path("camera.json").write_text('{"w": 64, "h": 48, "fl_x": 50}')
    status, lines, printed = whatwhere(*arguments.split())
    assert (status, lines, printed.count("\n")) == (1, [], 1)
    assert message in printed
    assert len(list(tmp_path.iterdir())) == 3


def test_the_demos_episodes_end_well(built_in_library):
    twins, untaught, reaching = (dict(section.table) for section in recognition_sections(built_in_library, 2000))
    assert twins["Answer"].startswith(twins["True object"])
    assert untaught["Answer"].startswith("unknown")
    assert "arrived" in reaching.values()


def test_the_robot_example_runs(built_in_library, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_robot.py"))["main"](built_in_library.folder)
    printed = capsys.readouterr().out
    assert "It is: mug" in printed
    assert "arrived" in printed
