"""TUM, KITTI, BOP and Kubric, each written out by hand from its documentation.

Each has a camera at (1, 2, 3) that looks along world +X with +Z up. Its right is -Y.
The files under written/ are from Kubric's and evo's own writers.
"""

import json
import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Reading, Recording
from whatwhere.recordings.table import read_pose_table
from whatwhere.recordings.truth import read_truth

WRITTEN = Path(__file__).parent / "written"
POSE = np.array([[0, 0, 1, 1], [-1, 0, 0, 2], [0, -1, 0, 3], [0, 0, 0, 1]], dtype=float)
KUBRIC_CAMERA = {"focal_length": 16, "sensor_width": 32, "positions": [[1, 2, 3]] * 2}
KUBRIC_CAMERA["quaternions"] = [[0.5, 0.5, -0.5, -0.5]] * 2
KUBRIC_BODY = {"positions": [[5, 0, 0], [6, 0, 0]], "quaternions": [[0, 0, 0, 1]] * 2}  # Half a turn about Z.
BODY_POSE = [[-1, 0, 0, 6], [0, -1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(folder / name)
        else:
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def plain(value=0, dtype=np.uint8, shape=(6, 8)):
    return np.full(shape, value, dtype)


def test_tum(tmp_path):
    files = {f"rgb/{time}.png": plain(shape=(480, 640)) for time in ("1305031102.10", "1305031109.00")}
    files["rgb.txt"] = "# color images\n1305031102.10 rgb/1305031102.10.png\n1305031109.00 rgb/1305031109.00.png\n"
    files["depth.txt"] = "1305031102.11 depth/a.png\n"
    files["depth/a.png"] = plain(10000, np.uint16, (480, 640))
    files["groundtruth.txt"] = (
        "# ground truth trajectory\n# file: 'a.bag'\n# timestamp tx ty tz qx qy qz qw\n"
        "1305031102.0 0 2 3 -0.5 0.5 -0.5 0.5\n1305031102.4 4 2 3 0.5 -0.5 0.5 -0.5\n"
    )
    recording = Recording.open(put(tmp_path / "rgbd_dataset_freiburg3_desk", files))
    (frame,) = recording.clips[0].frames
    np.testing.assert_allclose(frame.T_world_camera, POSE, atol=1e-5)
    assert (frame.time, frame.camera) == (1305031102.1, Camera(640, 480, 535.4, 539.2, 320.6, 248.1))
    assert "Left out 1 of the 2 frames" in recording.notes[-1]
    assert (read_truth(recording.clips[0])[0].depth == 2).all()


@pytest.mark.parametrize("name", ["tum.txt", "kitti.txt"])
def test_trajectories_that_evo_wrote(name):
    poses = read_pose_table(WRITTEN / name).poses
    np.testing.assert_allclose(poses.matrices, json.loads((WRITTEN / "poses.json").read_text()), atol=1e-8)


def kitti(folder, poses="1 0 0 0 0 1 0 0 0 0 1 0\n0 0 1 1 -1 0 0 2 0 -1 0 3\n"):
    files = {f"sequences/07/image_{camera}/00000{index}.png": plain(camera) for camera in (0, 2) for index in (0, 1)}
    files["sequences/07/calib.txt"] = "P0: 10 0 4 0 0 10 2 0 0 0 1 0\nP2: 10 0 4 5 0 10 2 0 0 0 1 0\nTr: 1 2 3\n"
    return put(folder, files | {"sequences/07/times.txt": "0.0\n1.036e-01\n", "poses/07.txt": poses})


def test_kitti(tmp_path):
    (clip,) = Recording.open(kitti(tmp_path)).clips
    grey = Recording.open(tmp_path / "sequences/07", Reading(images="image_0")).clips[0].frames[1]
    np.testing.assert_array_equal(grey.T_world_camera, POSE)
    assert (clip.name, grey.time, grey.camera) == ("07", 0.1036, Camera(8, 6, 10, 10, 4.5, 2.5))
    # P2 adds 5 / 10 to x, so that camera is half a metre to the left, which is +Y.
    assert (clip.frames[1].load()[0, 0, 0], clip.frames[1].T_world_camera[:3, 3].tolist()) == (2, [1, 2.5, 3])


def test_kitti_with_too_few_poses(tmp_path):
    with pytest.raises(WhatwhereError, match=r"07\.txt has 1 rows, too few for the image 000001\.png"):
        Recording.open(kitti(tmp_path, "1 0 0 0 0 1 0 0 0 0 1 0\n"))


def test_bop(tmp_path):
    world = {"cam_R_w2c": [0, -1, 0, 0, 0, -1, 1, 0, 0], "cam_t_w2c": [2000, 3000, -1000]}
    fields = {"cam_K": [10, 0, 4, 0, 11, 2, 0, 0, 1], "depth_scale": 0.1} | world
    body = {"obj_id": 15, "cam_R_m2c": [1, 0, 0, 0, 1, 0, 0, 0, 1], "cam_t_m2c": [0, 0, 500]}
    files = {"scene_camera.json": {"10": fields, "9": fields}, "scene_gt.json": {"9": [body, body]}}
    files |= {"rgb/000009.jpg": plain(), "rgb/000010.jpg": plain(), "depth/000009.png": plain(5000, np.uint16)}
    files |= {"mask_visib/000009_000000.png": plain(), "mask_visib/000009_000001.png": np.eye(6, 8, dtype=bool)}
    put(tmp_path / "000048", files)
    (clip,) = Recording.open(tmp_path).clips
    assert (clip.name, [frame.name for frame in clip.frames]) == ("000048", ["000009", "000010"])
    assert (clip.frames[0].camera, clip.frames[0].load_mask) == (Camera(8, 6, 10, 11, 4.5, 2.5), None)
    np.testing.assert_allclose(clip.frames[0].T_world_camera, POSE)
    truth = read_truth(clip)[0]
    np.testing.assert_allclose(truth.depth, 0.5)
    np.testing.assert_array_equal(truth.instances, 2 * np.eye(6, 8))
    assert (truth.objects[1].id, truth.objects[1].shape) == (2, "obj_000015")
    np.testing.assert_allclose(truth.objects[1].T_world_object[:3, 3], [1.5, 2, 3])


@pytest.mark.parametrize(("images", "sensor"), [("rgb_cam2", "cam2"), ("gray1", "gray1")])
def test_a_bop_scene_with_several_sensors(tmp_path, images, sensor):
    body = {"obj_id": 3, "cam_R_m2c": [1, 0, 0, 0, 1, 0, 0, 0, 1], "cam_t_m2c": [0, 0, 500]}
    files = {"rgb_cam1/000000.png": plain(1), "scene_camera_cam1.json": {"0": {"cam_K": [5, 0, 4, 0, 5, 2, 0, 0, 1]}}}
    files[f"scene_camera_{sensor}.json"] = {"0": {"cam_K": [9, 0, 4, 0, 9, 2, 0, 0, 1], "depth_scale": 2}}
    files |= {f"{images}/000000.tif": plain(2), f"scene_gt_{sensor}.json": {"0": [body]}}
    files[f"depth_{sensor}/000000.tif"] = plain(100.5, np.float32)
    files[f"mask_visib_{sensor}/000000_000000.png"] = plain(255)
    put(tmp_path / "val/000001", files)
    with pytest.raises(WhatwhereError, match=r"name that: .*val$"):
        Recording.open(tmp_path)
    first = Recording.open(tmp_path / "val")
    assert first.notes == [f"Took the images from rgb_cam1 (--images can name {images})."]
    assert (first.clips[0].frames[0].camera.fx, read_truth(first.clips[0])[0].depth) == (5, None)
    (clip,) = Recording.open(tmp_path / "val", Reading(images=images)).clips
    frame, truth = clip.frames[0], read_truth(clip)[0]
    assert (frame.camera.fx, frame.load().max(), truth.instances.min()) == (9, 2, 1)
    np.testing.assert_allclose(truth.depth, 0.201)


def test_a_scene_that_kubric_wrote():
    (clip,) = Recording.open(WRITTEN / "kubric").clips
    (cube,) = json.loads((WRITTEN / "kubric/metadata.json").read_text())["instances"]
    assert [frame.time for frame in clip.frames] == [0, 1 / 12]
    for index, (frame, truth) in enumerate(zip(clip.frames, read_truth(clip), strict=True)):
        assert frame.load()[0, 0].tolist() == [10, 20, 30]
        np.testing.assert_allclose(truth.depth, 5, rtol=1e-5)
        np.testing.assert_array_equal(truth.instances, np.eye(6, 8))
        pose, camera = truth.objects[0].T_world_object, frame.camera
        x, y, z, _ = np.linalg.solve(frame.T_world_camera, pose[:, 3])
        seen = (camera.fx * x / z + camera.cx) / 8, (camera.fy * y / z + camera.cy) / 6
        np.testing.assert_allclose(seen, cube["image_positions"][index], atol=1e-5)
        corners = (np.array(cube["bboxes_3d"][index]) - pose[:3, 3]) @ pose[:3, :3]
        np.testing.assert_allclose(np.abs(corners), 1, atol=1e-5)


def check_kubric(clip):
    frame, truth = clip.frames[1], read_truth(clip)[1]
    np.testing.assert_allclose(frame.T_world_camera, POSE, atol=1e-12)
    assert (len(clip.frames), frame.camera, frame.time) == (2, Camera(8, 6, 4, 4, 4, 3), 1 / 12)
    # The corner pixel's ray is (-3.5, -2.5, 4), whose length is the root of 34.5.
    assert truth.depth[0, 0] == pytest.approx(10 * 4 / 34.5**0.5, abs=1e-3)
    assert (truth.instances == 1).all()
    np.testing.assert_allclose(truth.objects[0].T_world_object, BODY_POSE, atol=1e-12)
    return truth


def test_kubric(tmp_path):
    distance = plain(10, np.float32)
    distance[5, 7] = 1e10
    metadata = {"flags": {"frame_rate": 12}, "camera": KUBRIC_CAMERA, "instances": [KUBRIC_BODY | {"shape": "cube"}]}
    files = {f"{kind}_0000{index}.png": plain(255, shape=(6, 8, 4)) for kind in ("rgba", "normal") for index in (0, 1)}
    put(tmp_path, files | {"metadata.json": metadata, "depth_00001.tiff": distance})
    ids = Image.fromarray(plain(1))
    ids.putpalette([0, 0, 0, 200, 30, 30])
    ids.save(tmp_path / "segmentation_00001.png")
    truth = check_kubric(Recording.open(tmp_path).clips[0])
    assert (truth.depth[5, 7], truth.objects[0].shape) == (0, "cube")


def test_the_example_converts_movi(tmp_path):
    sample = {
        "video": plain(shape=(2, 6, 8, 3)),
        "segmentations": plain(1, shape=(2, 6, 8, 1)),
        "depth": plain(65535 // 3, np.uint16, (2, 6, 8, 1)),
        "metadata": {"depth_range": np.float32([5, 20])},
        "camera": {key: np.float32(value) for key, value in KUBRIC_CAMERA.items()},
        "instances": {key: np.float32([value]) for key, value in KUBRIC_BODY.items()},
    }
    runpy.run_path(Path(__file__).parents[2] / "examples/convert_movi.py")["convert"](sample, tmp_path)
    check_kubric(Recording.open(tmp_path).clips[0])


def test_real_kitti_tracks_lie_on_the_poses_epipolar_lines(real_data):
    frames = Recording.open(real_data / "kitti").clips[0].frames
    first, second = (frames[index].load()[..., 0].copy() for index in (30, 32))
    corners = cv2.goodFeaturesToTrack(first, 200, 0.01, 5)
    tracked = cv2.calcOpticalFlowPyrLK(first, second, corners, None)[0]
    camera, motion = frames[0].camera, np.linalg.inv(frames[32].T_world_camera) @ frames[30].T_world_camera
    before, after = (
        np.c_[(points.reshape(-1, 2) + 0.5 - (camera.cx, camera.cy)) / camera.fx, np.ones(len(points))]
        for points in (corners, tracked)
    )
    lines = np.cross(motion[:3, 3], before @ motion[:3, :3].T)
    assert np.median(np.abs((lines * after).sum(1)) / np.hypot(*lines.T[:2])) * camera.fx < 0.3
