"""The reading options, the limits, and damage to any of the files that we parse ourselves."""

import json
import shutil
import struct
import unicodedata
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings import limits
from whatwhere.recordings.recording import Reading, Recording
from whatwhere.recordings.truth import read_truth

TRUE = np.tile(np.eye(4), (4, 1, 1))
TRUE[:, :3, :3] = Rotation.from_rotvec(np.random.default_rng(0).normal(size=(4, 3))).as_matrix()
TRUE[:, :3, 3] = np.random.default_rng(1).normal(size=(4, 3))
OPENGL = np.diag([1, -1, -1, 1])
# The columns are the body's forward, left and up in the optical frame.
BODY = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
HAND_EYE = np.array([[-1, 0, 0, 0.1], [0, -1, 0, 0.2], [0, 0, 1, 0.3], [0, 0, 0, 1]])


def native(folder, stored=TRUE @ OPENGL, order=range(4), name="transforms.json"):
    for index in order:
        Image.new("RGB", (8, 6), (index,) * 3).save(folder / f"f{index}.png")
    frames = [{"file_path": f"f{index}", "transform_matrix": stored[index].tolist()} for index in order]
    (folder / name).write_text(json.dumps({"fl_x": 10, "frames": frames}))
    return folder


def frames_of(path, **options):
    return Recording.open(path, Reading(**options)).clips[0].frames


def quaternions(poses, **options):
    return Rotation.from_matrix(poses[:, :3, :3]).as_quat(**options)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (np.linalg.inv(TRUE), {"invert_poses": True}),
        (TRUE @ OPENGL, {"camera_axes": "opengl"}),
        (TRUE @ BODY, {"camera_axes": "ros"}),
        (TRUE, {"quaternion_order": "wxyz"}),
        (TRUE, {"quaternion_order": "xyzw"}),
        (np.linalg.inv(TRUE @ OPENGL), {"invert_poses": True, "camera_axes": "opengl", "quaternion_order": "wxyz"}),
        (TRUE @ np.linalg.inv(HAND_EYE), {"hand_eye": (0.1, 0.2, 0.3, 0, 0, 1, 0), "pose_scale": 0.001}),
        (TRUE @ np.linalg.inv(HAND_EYE), {"hand_eye": tuple(HAND_EYE.flatten())}),
    ],
)
def test_options_mend_a_trajectory(tmp_path, stored, options):
    rotations = quaternions(stored, scalar_first=options.get("quaternion_order") == "wxyz")
    np.savetxt(tmp_path / "a.txt", np.c_[range(4), stored[:, :3, 3] / options.get("pose_scale", 1), rotations])
    frames = frames_of(native(tmp_path, TRUE[::-1]), poses=tmp_path / "a.txt", **options)
    np.testing.assert_allclose([frame.T_world_camera for frame in frames], TRUE, atol=1e-9)


@pytest.mark.parametrize("order", ["wxyz", "xyzw"])
def test_matrices_made_from_misread_quaternions_are_mended(tmp_path, order):
    stored, first = TRUE @ OPENGL, order == "wxyz"
    stored[:, :3, :3] = Rotation.from_quat(quaternions(stored, scalar_first=first), scalar_first=not first).as_matrix()
    frames = frames_of(native(tmp_path, stored), quaternion_order=order)
    np.testing.assert_allclose([frame.T_world_camera for frame in frames], TRUE, atol=1e-9)


@pytest.mark.parametrize("options", [{"frame_shift": 2}, {"fps": 10, "time_shift": 0.2}])
def test_a_shift_gives_frames_later_poses(tmp_path, options):
    frames = frames_of(native(tmp_path), **options)
    assert [frame.name for frame in frames] == ["f0", "f1"]
    np.testing.assert_allclose([frame.T_world_camera for frame in frames], TRUE[2:], atol=1e-9)


def test_lens_options(tmp_path):
    assert frames_of(native(tmp_path), focal_scale=0.5)[0].camera == Camera(8, 6, 5, 5, 4, 3)
    assert frames_of(tmp_path / "f0.png", fov_degrees=90)[0].camera.fx == pytest.approx(4)
    frame = frames_of(tmp_path / "f0.png", intrinsics=(10, 11, 3.5, 2.5), distortion=(0.4, 0, 0, 0))[0]
    assert frame.camera == Camera(8, 6, 10, 11, 4, 3)
    np.testing.assert_allclose(frame.lens.stored_points(np.array([9.0, 3])), [9.5, 3])


def test_frames_that_are_shuffled_absent_or_lost(tmp_path):
    stored = TRUE @ OPENGL
    stored[3] = -np.inf
    (native(tmp_path, stored, [2, 0, 3, 1]) / "f1.png").unlink()
    recording = Recording.open(tmp_path, Reading(skip_missing=True))
    assert (len(recording.notes), "--order name" in recording.notes[1]) == (3, True)
    assert len(list(read_truth(recording.clips[0]))) == 2
    frames = frames_of(tmp_path, skip_missing=True, order="name")
    assert [frame.load()[0, 0, 0] for frame in frames] == [0, 2]
    np.testing.assert_allclose([frame.T_world_camera for frame in frames], TRUE[[0, 2]])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
@pytest.mark.parametrize(
    "files",
    [
        {"transforms.json": '{"frames": [{"file_path": "images/été 1.jpg", "transform_matrix": MATRIX}]}'},
        {"cameras.txt": "1 PINHOLE 8 6 9 9 4 3", "images.txt": "1 1 0 0 0 -7 0 0 1 images/été 1.jpg\n"},
        {"rgb.txt": "# colour\n0 images\\été 1.jpg", "groundtruth.txt": "0 7 0 0 0 0 0 1"},
        {"Images/poses.csv": "image;x;y;z;roll (°);pitch (°);yaw (°)\nété 1.jpg;7;0;0;0;0;0"},
    ],
    ids=["native", "colmap", "tum", "table"],
)
def test_a_list_from_windows_finds_images_that_came_through_a_mac(tmp_path, files, encoding):
    for name in ("Images", "__MACOSX", "lost+found"):
        (tmp_path / name).mkdir()
    Image.new("L", (8, 6), 50).save(tmp_path / unicodedata.normalize("NFD", "Images/Été 1.JPG"))
    for name, text in files.items():
        filled = text.replace("MATRIX", "[[1, 0, 0, 7], [0, 1, 0, 0], [0, 0, 1, 0]]")
        (tmp_path / name).write_text(filled + "\n", encoding, newline="\r\n")
    (frame,) = frames_of((tmp_path / next(iter(files))).parent)
    assert (frame.load().max(), frame.T_world_camera[0, 3]) == (50, 7)


def test_nerfs_splits_are_clips(tmp_path):
    (tmp_path / "train").mkdir()
    text = (native(tmp_path / "train", name="a.json") / "a.json").read_text().replace('path": "', 'path": "./train/')
    for split in ("test", "train"):
        (tmp_path / f"transforms_{split}.json").write_text(text)
    assert [clip.name for clip in Recording.open(tmp_path).clips] == ["train", "test"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camera_axes": "blender"}, "--camera-axes must be one of opencv, opengl, ros"),
        ({"hand_eye": (1, 2, 3)}, "--hand-eye takes 7 or 12 or 16"),
        ({"focal_scale": 0}, "--focal-scale must be a positive"),
        ({"bits": 24}, "--bits must be a whole number from 8 to 16"),
        ({"fov_degrees": 180}, "under 180"),
        ({"pose_topic": "/odom"}, "--pose-topic does not apply"),
        ({"invert_poses": True}, "no poses for --invert-poses"),
        ({"distortion": (0.1, 0, 0, 0)}, "Give --intrinsics"),
        ({"poses": Path("absent.csv")}, "Cannot read absent.csv"),
    ],
)
def test_options_that_mean_nothing_are_refused(tmp_path, options, message):
    with pytest.raises(WhatwhereError, match=message):
        frames_of(native(tmp_path) / "f0.png", **options)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(12_000, 11_000), (40_000, 2), (30_000, 30_000)])
def test_a_huge_image_is_refused_from_its_header(tmp_path, size):
    content = bytearray((native(tmp_path) / "f0.png").read_bytes())
    content[16:24] = struct.pack(">II", *size)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "f0.png").write_bytes(content)
    with pytest.raises(WhatwhereError, match="limits are 120 megapixels"):
        Recording.open(tmp_path)


def test_a_long_clip_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FRAMES", 3)
    with pytest.raises(WhatwhereError, match="more than 3 frames"):
        Recording.open(native(tmp_path))


MATRIX = "1 0 0 0 0 1 0 0 0 0 1 0"
BOP = {"cam_K": [9, 0, 4, 0, 9, 3, 0, 0, 1], "cam_R_w2c": [1, 0, 0, 0, 1, 0, 0, 0, 1], "cam_t_w2c": [0, 0, 1]}
BOP_BODY = {"obj_id": 1, "cam_R_m2c": BOP["cam_R_w2c"], "cam_t_m2c": [0, 0, 1]}
PATH = {"positions": [[1, 2, 3]], "quaternions": [[1, 0, 0, 0]]}
FRAME = {"file_path": "a", "time": 1, "transform_matrix": np.eye(4, dtype=int).tolist()}
SAMPLES = {
    "a.png": {"transforms.json": {"fl_x": 9, "w": 8, "k1": 0.1, "frames": [FRAME]}},
    "b.png": {"cameras.txt": "1 RADIAL 8 6 9 4 3 0.1 0", "images.txt": "1 1 0 0 0 1 2 3 1 b.png\n1 2 -1"},
    "c.png": {"rgb.txt": "0.5 c.png", "groundtruth.txt": "0 1 2 3 0 0 0 1\n1 1 2 3 0 0 0 1"},
    "d1.png": {"poses.csv": "t;frame;x;y;z;roll_deg;pitch_deg;yaw_deg\n0,5;1;1;2;3;0;0;90"},
    "image_0/0.png": {"calib.txt": "P0: 9 0 4 0 0 9 3 0 0 0 1 0", "times.txt": "0.5", "poses.txt": MATRIX},
    "rgb/0.png": {"scene_camera.json": {"0": BOP}, "scene_gt.json": {"0": [BOP_BODY]}},
    "rgba_00000.png": {"metadata.json": {"camera": PATH | {"focal_length": 9, "sensor_width": 8}, "instances": [PATH]}},
    "RADIAL.png": {f"{kind}.bin": Path(__file__).parent / f"colmap/{kind}.bin" for kind in ("cameras", "images")},
}
DAMAGE = [
    b"",
    b"0",
    b"-",
    b" ",
    b"\n",
    b",",
    b'"',
    b"null",
    b"NaN",
    b"1e999",
    b"1e300",
    b"[]",
    b"{}",
    b"\0",
    b"\xff" * 4,
]


@pytest.mark.parametrize("image", SAMPLES)
@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_a_damaged_file_gives_a_sound_recording_or_our_error(tmp_path, image, data):
    (tmp_path / image).parent.mkdir(exist_ok=True)
    Image.new("RGB", (8, 6)).save(tmp_path / image)
    for name, content in SAMPLES[image].items():
        if isinstance(content, Path):
            shutil.copy(content, tmp_path)
        else:
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    skip_missing = data.draw(st.booleans()) or image == "RADIAL.png"
    reading = Reading(skip_missing=skip_missing, fov_degrees=60 if image in ("c.png", "d1.png", "RADIAL.png") else None)
    path = tmp_path / data.draw(st.sampled_from(sorted(SAMPLES[image])))
    content, harm = path.read_bytes(), data.draw(st.none() | st.sampled_from(DAMAGE))
    if harm is not None:
        start = data.draw(st.integers(0, len(content)))
        path.write_bytes(content[:start] + harm + content[start + data.draw(st.sampled_from([0, 1, 3, 9999])) :])
    with suppress(*([] if harm is None else [WhatwhereError])):
        (clip,) = Recording.open(tmp_path, reading).clips
        for frame, _ in zip(clip.frames, read_truth(clip), strict=True):
            assert frame.load().shape == (6, 8, 3)
            assert frame.T_world_camera is None or np.isfinite(frame.T_world_camera).all()
