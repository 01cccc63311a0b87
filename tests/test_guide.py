"""The commands of docs/own-camera.md, run in order on small files such as a robot would write."""

import json
import math
import re
import shlex
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.recognition.capture.test_lesson_from_recording import CENTRE, SCENES
from tests.recordings.test_bags import Recorder
from whatwhere import Camera, Recording
from whatwhere.commands.main import main
from whatwhere.commands.train import LEARNING_FAILED
from whatwhere.geometry.viewpoints import look_at
from whatwhere.render.renderer import render
from whatwhere.sim.materials import built_in_finishes
from whatwhere.sim.rooms import room_clip
from whatwhere.sim.settings import RoomSettings

GUIDE = (Path(__file__).parents[1] / "docs/own-camera.md").read_text()
CAMERA = Camera(320, 240, 210, 210, 160, 120)
T_FLANGE_CAMERA = np.array([[-1, 0, 0, 0.03], [0, -1, 0, 0], [0, 0, 1, 0.07], [0, 0, 0, 1]])
RATE = 10


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)).replace("\\\n", "").splitlines()


def write_video(name, images):
    with av.open(name, "w") as container:
        stream = container.add_stream("libx264", rate=RATE, options={"crf": "10", "preset": "ultrafast"})
        stream.height, stream.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())


def flange(poses):
    """Times, positions and quaternions."""
    hand = poses @ np.linalg.inv(T_FLANGE_CAMERA)
    return np.arange(len(poses)) / RATE, hand[:, :3, 3], Rotation.from_matrix(hand[:, :3, :3]).as_quat()


def write_table(name, poses):
    times, positions, quaternions = flange(poses)
    np.savetxt(name, np.c_[times, 1000 * positions, quaternions], delimiter=",", header=blocks("csv")[0], comments="")


def write_bag(name, images, poses):
    bag, K = Recorder("bag"), np.array([210, 0, 159.5, 0, 210, 119.5, 0, 0, 1])
    whole = bag.new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    for image, time, position, quaternion in zip(images, *flange(poses), strict=True):
        header = bag.header(time, "camera")
        info = (240, 320, "plumb_bob", np.zeros(5), K, np.eye(3).flatten(), np.zeros(12), 0, 0, whole)
        bag.log.append(("/image", time, bag.new("sensor_msgs/Image", header, 240, 320, "rgb8", 0, 960, image.ravel())))
        bag.log.append(("/camera_info", time, bag.new("sensor_msgs/CameraInfo", header, *info)))
        bag.tf("base", "tool0", position, quaternion, time)
    bag.save(Path()).rename(name)


def photograph(T_world_camera):
    return (255 * render(SCENES["block"], CAMERA, T_world_camera).colour.clip(0, 1)).astype(np.uint8)


def film():
    """Write the files that the guide names. Gives the wrist camera's poses, and that of the one photograph."""
    settings = RoomSettings(width=320, height=240, fov_x=2 * math.atan(160 / 210), object_bearing=0.5)
    frames = list(room_clip(settings, 100, 0, built_in_finishes(settings.patterns))[0])
    images, poses = [frame.load() for frame in frames], np.array([frame.T_world_camera for frame in frames])
    write_video("wrist.mp4", images)
    write_table("flange.csv", poses)
    write_bag("wrist.bag", images, poses)

    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    around = look_at(CENTRE + 0.55 * np.c_[np.cos(turns), np.sin(turns), 0.85 + 0.3 * np.sin(3 * turns)], CENTRE)
    write_video("around.mp4", [photograph(pose) for pose in around])
    write_table("around.csv", around)
    shelf = look_at(CENTRE + np.array([0.4, -0.3, 0.4]), CENTRE)
    Image.fromarray(photograph(shelf)).save("shelf.jpg", quality=95)

    view = cv2.resize(images[0], (96, 64), interpolation=cv2.INTER_AREA)
    write_video("belt.mp4", [cv2.circle(view.copy(), (5 + 3 * n, 40), 9, (255, 0, 200), -1) for n in range(30)])
    return poses, shelf


def test_the_guides_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (poses, shelf), printed = film(), {}
    for program, command, *arguments in map(shlex.split, blocks("sh")):
        brief = command == "train"  # Two steps need not learn anything.
        status = main([command, *arguments, *["--steps", "2"] * brief])
        printed[command] = output = capsys.readouterr()
        assert program == "whatwhere"
        assert status == 0 or (brief and status == LEARNING_FAILED), (command, arguments, output)

    assert "explain the images" in printed["check"].out
    for folder in ("wrist", "from-bag"):
        frames = Recording.open(folder).clips[0].frames
        assert frames[0].camera == CAMERA
        np.testing.assert_allclose([frame.T_world_camera for frame in frames], poses, atol=1e-4)
    answer = json.loads(printed["recognize"].out)
    assert answer["name"] == "block"
    distance = np.linalg.norm(np.array(answer["T_object_camera"])[:3, 3])
    assert abs(distance - np.linalg.norm(shelf[:3, 3] - CENTRE)) < 0.03

    pages = re.findall(r"`(\w+/[\w/-]+\.(?:html|png))`", GUIDE)
    results = re.findall(r"`(\S+\.\w+)`", GUIDE.partition("| In `belt-results`")[2].partition("\n\n")[0])
    assert (len(pages), len(results)) == (3, 5)
    for path in (*pages, "results/cloud.ply", *(f"belt-results/{name}" for name in results)):
        assert Path(path).is_file()
