import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.lens import Lens, parse_lens
from whatwhere.recordings.recording import Reading, Recording

SAVED = Path(__file__).parent / "colmap"
ANSWERS = json.loads((SAVED / "answers.json").read_text())


def workspace(folder, suffix):
    (folder / "sparse/0").mkdir(parents=True)
    (folder / "images").mkdir()
    for kind in ("cameras", "images"):
        shutil.copy(SAVED / f"{kind}{suffix}", folder / "sparse/0")
    for name in ANSWERS["images"]:
        Image.new("RGB", (64, 48)).save(folder / f"images/{name}.png")
    return folder


def by_hand(folder, images, names):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cameras.txt").write_text("7 PINHOLE 8 6 10 11 4 3\n")
    (folder / "images.txt").write_text(images)
    for name in names:
        Image.new("RGB", (8, 6)).save(folder / name)
    return folder


@pytest.mark.parametrize("suffix", [".txt", ".bin"])
def test_poses_and_every_lens_agree_with_colmap(tmp_path, suffix):
    frames = Recording.open(workspace(tmp_path, suffix)).clips[0].frames
    assert {frame.name for frame in frames} == set(ANSWERS["images"])
    for frame in frames:
        answer, camera = ANSWERS["images"][frame.name], frame.camera
        np.testing.assert_allclose(frame.T_world_camera[:3], answer["T_world_camera"], atol=1e-8)
        pinhole = np.array(ANSWERS["points"])[:, :2] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
        np.testing.assert_allclose(frame.lens.stored_points(pinhole), answer["pixels"], atol=1e-5, err_msg=frame.name)


@pytest.mark.parametrize("inner", ["sparse", "sparse/0", "sparse/0/images.bin"])
def test_any_part_of_a_workspace_names_it(tmp_path, inner):
    assert Recording.open(workspace(tmp_path, ".bin") / inner).frame_count == len(ANSWERS["images"])


def test_second_lines_may_be_empty_or_absent_and_names_have_spaces(tmp_path):
    text = "5 1 0 0 0 1 2 3 7 café 10.png\n\n2 1 0 0 0 0 0 0 7 café 9.png\n9 1 0 0 0 0 0 0 7 1.png\n1.5 2 -1\n"
    frames = Recording.open(by_hand(tmp_path, text, ["café 10.png", "café 9.png", "1.png"])).clips[0].frames
    assert [frame.name for frame in frames] == ["1", "café 9", "café 10"]
    assert frames[2].T_world_camera[:3, 3].tolist() == [-1, -2, -3]


def test_the_largest_model_is_read_and_its_images_may_be_elsewhere_resized_or_absent(tmp_path):
    by_hand(tmp_path / "sparse/0", "1 1 0 0 0 0 0 0 7 c.png\n", [])
    by_hand(tmp_path / "sparse/1", "1 1 0 0 0 0 0 0 7 a.png\n\n2 1 0 0 0 0 0 0 7 b.png\n", [])
    (small := tmp_path / "images_2").mkdir()
    Image.new("RGB", (4, 3)).save(small / "a.png")
    options = {}
    for flag, option in [("images", str(small)), ("skip_missing", True), ("resized", True)]:
        with pytest.raises(WhatwhereError, match="--" + flag.replace("_", "-")):
            Recording.open(tmp_path, Reading(**options))
        options[flag] = option
    recording = Recording.open(tmp_path, Reading(**options))
    assert [frame.camera for frame in recording.clips[0].frames] == [Camera(4, 3, 5, 5.5, 2, 1.5)]
    assert len(recording.notes) == 2


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin"])
def test_a_binary_file_that_is_cut_short_is_named(tmp_path, name):
    path = workspace(tmp_path, ".bin") / "sparse/0" / name
    content = path.read_bytes()
    for length in (*range(0, len(content), 37), len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(WhatwhereError, match=f"{name} is cut short"):
            Recording.open(tmp_path)


@pytest.mark.parametrize("width", [120, 960])
def test_results_map_back_to_the_stored_pixels(width):
    height = width * 2 // 3
    lens = parse_lens({"fl_x": width, "camera_model": "OPENCV_FISHEYE", "k1": 0.9}, (width, height))
    columns = np.tile(np.arange(1, width + 1), (height, 1))
    loaded = lens.rectify(columns, "")
    assert np.abs(loaded - columns).max() > width / 20
    x, y = width // 5, height // 4
    assert loaded[y, x] == np.ceil(lens.stored_points(np.array([x + 0.5, y + 0.5]))[0])
    assert np.abs(lens.restore(loaded) - columns)[2:-2, 2:-2].max() <= 1
    assert Lens(lens.camera).restore(columns) is columns


def test_the_sample_models_points_fall_on_their_keypoints(real_data):
    model = real_data / "colmap/sparse/0"
    rows = [line.split() for line in (model / "points3D.txt").read_text().splitlines()[3:]]
    points = {float(row[0]): np.array([*row[1:4], 1], float) for row in rows}
    lines = (model / "images.txt").read_text().splitlines()[4:]
    frames = {frame.name: frame for frame in Recording.open(real_data / "colmap").clips[0].frames}
    assert list(frames) == ["00", "01", "02", "03"]
    for first, second in zip(lines[::2], lines[1::2], strict=True):
        frame, seen = frames[first.split()[-1][:2]], np.array(second.split(), float).reshape(-1, 3)
        seen = seen[seen[:, 2] >= 0]
        local = np.array([points[number] for number in seen[:, 2]]) @ np.linalg.inv(frame.T_world_camera).T
        pixels = local[:, :3] / local[:, 2:3] @ frame.camera.matrix().numpy().T
        assert np.linalg.norm(pixels[:, :2] - seen[:, :2], axis=1).mean() < 0.45
