"""Write this folder's samples with other tools' own code: `pip install kubric-nightly evo`, then run this file.

Kubric's scene is a wall 5 m from a moving camera, with no renderer: its camera model and its writers do the rest.
"""

import json
from pathlib import Path

import kubric as kb
import numpy as np
from evo.core.trajectory import PoseTrajectory3D
from evo.tools import file_interface

HERE = Path(__file__).parent
FRAMES, HEIGHT, WIDTH = 2, 6, 8

scene = kb.Scene(resolution=(WIDTH, HEIGHT), frame_start=1, frame_end=FRAMES, frame_rate=12)
scene.camera = kb.PerspectiveCamera(focal_length=35, sensor_width=32)
scene += (cube := kb.Cube(metadata={"shape": "cube"}))
for frame in range(1, FRAMES + 1):
    scene.camera.position = (4, -3 * frame, 2)
    scene.camera.look_at((0, 0, 0))
    cube.position, cube.quaternion = (frame, 0.5, 1), kb.Quaternion(axis=(1, 2, 3), angle=frame).elements
    for thing in (scene.camera, cube):
        thing.keyframe_insert("position", frame)
        thing.keyframe_insert("quaternion", frame)
layers = {
    "rgba": np.full((FRAMES, HEIGHT, WIDTH, 4), (10, 20, 30, 255), np.uint8),
    "depth": scene.camera.z_to_depth(np.full((FRAMES, HEIGHT, WIDTH, 1), 5, np.float32)),
    "segmentation": np.tile(np.eye(HEIGHT, WIDTH, dtype=np.uint32)[..., None], (FRAMES, 1, 1, 1)),
}
(HERE / "kubric").mkdir(exist_ok=True)
kb.write_image_dict(layers, HERE / "kubric")
metadata = {"metadata": kb.get_scene_metadata(scene), "camera": kb.get_camera_info(scene.camera)}
kb.write_json(metadata | {"instances": kb.get_instance_info(scene)}, HERE / "kubric/metadata.json")

random = np.random.default_rng(0)
turns = random.normal(size=(3, 4))
turns /= np.linalg.norm(turns, axis=1, keepdims=True)
path = PoseTrajectory3D(random.normal(size=(3, 3)), turns, 1.7e9 + np.arange(3) / 30)
file_interface.write_tum_trajectory_file(HERE / "tum.txt", path)
file_interface.write_kitti_poses_file(HERE / "kitti.txt", path)
(HERE / "poses.json").write_text(json.dumps(np.round(path.poses_se3, 9).tolist()) + "\n")
