"""Write this folder's models and answers with COLMAP's own code: `pip install pycolmap`, then run this file.

There is an image for each camera model. The answers are each camera's pose, and where it sees some points.
"""

import json
from pathlib import Path

import numpy as np
import pycolmap

HERE = Path(__file__).parent
POINTS = np.array([[0.0, 0.0, 1.0], [0.5, -0.3, 1.0], [-0.4, 0.35, 1.0]])
FIXED = {"f": 50, "fx": 50, "fy": 52, "cx": 31, "cy": 25, "omega": 0.9, "alpha": 0.6, "beta": 1.1}

random = np.random.default_rng(0)
model, answers = pycolmap.Reconstruction(), {}
for name, kind in pycolmap.CameraModelId.__members__.items():
    if name in ("INVALID", "EQUIRECTANGULAR"):
        continue
    number = 100 - 3 * kind.value
    camera = pycolmap.Camera.create_from_model_id(number, kind, 50.0, 64, 48)
    camera.params = [FIXED.get(key, round(random.uniform(-0.05, 0.05), 3)) for key in camera.params_info.split(", ")]
    model.add_camera_with_trivial_rig(camera)
    pose = pycolmap.Rigid3d(pycolmap.Rotation3d(random.normal(size=3)), random.normal(size=3))
    keypoints = np.ones((kind.value % 3, 2))
    image = pycolmap.Image(name=f"{name}.png", keypoints=keypoints, camera_id=number, image_id=number + 1)
    model.add_image_with_trivial_frame(image, pose)
    answers[name] = {
        "T_world_camera": pose.inverse().matrix().round(9).tolist(),
        "pixels": camera.img_from_cam(POINTS).round(6).tolist(),
    }
model.write_text(HERE)
model.write_binary(HERE)
for unread in ("rigs", "frames", "points3D"):
    for path in HERE.glob(f"{unread}.*"):
        path.unlink()
(HERE / "answers.json").write_text(json.dumps({"points": POINTS.tolist(), "images": answers}) + "\n")
