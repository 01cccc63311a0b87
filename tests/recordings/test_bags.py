"""Bags written by rosbags' own writers. The base drives along world +X at 1 m/s, and carries a camera 0.5 m up."""

import io
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from whatwhere.commands.main import main
from whatwhere.errors import WhatwhereError
from whatwhere.exports.mot import MotFile
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Reading, Recording
from whatwhere.recordings.ros.pixels import message_image

START = 1_700_000_000
OPTICAL = (-0.5, 0.5, -0.5, 0.5)  # A camera that looks along its parent's +X, with +Z up.
LEVEL = (0, 0, 0, 1)
EYE = "camera_optical_frame"


def expected(x, z=0.5):
    return [[0, 0, 1, x], [-1, 0, 0, 0], [0, -1, 0, z], [0, 0, 0, 1]]


class Recorder:
    def __init__(self, version):
        self.ros1, self.log = version == "bag", []
        self.version, self.store = version, get_typestore(Stores.ROS1_NOETIC if self.ros1 else Stores.ROS2_HUMBLE)
        if self.ros1:
            self.store.register(
                get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
            )

    def new(self, kind, *values):
        return self.store.types[kind.replace("/", "/msg/")](*values)

    def header(self, time, frame):
        stamp = self.new("builtin_interfaces/Time", START + int(time), round(time % 1 * 1e9))
        return self.new("std_msgs/Header", *([0] if self.ros1 else []), stamp, frame)

    def images(self, topic="/camera/image_raw", times=(0.05, 0.15, 0.25, 5), frame=EYE):
        for index, time in enumerate(times):
            pixels, header = np.full((6, 8, 3), (index, 100, 200), np.uint8), self.header(time, frame)
            if topic.endswith("compressed"):
                Image.fromarray(pixels).save(png := io.BytesIO(), "png")
                data = np.frombuffer(png.getvalue(), np.uint8)
                message = self.new("sensor_msgs/CompressedImage", header, "rgb8; png compressed bgr8", data)
            else:
                message = self.new("sensor_msgs/Image", header, 6, 8, "bgr8", 0, 24, pixels[..., ::-1].flatten())
            self.log.append((topic, max(time, 0.2), message))  # Logged late, and two at the same instant.
        return self

    def info(self, model="plumb_bob", D=(), binning=1):
        K, P = np.array([10.0, 0, 4, 0, 11, 2, 0, 0, 1]), np.array([9.0, 0, 3, -0.9, 0, 9, 2, 0, 0, 0, 1, 0])
        values = (6 * binning, 8 * binning, model, np.array(D, float), K, np.eye(3).flatten(), P, binning, binning)
        roi = self.new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        self.log.append(
            ("/camera/camera_info", 0, self.new("sensor_msgs/CameraInfo", self.header(0, EYE), *values, roi))
        )
        return self

    def tf(self, parent, child, position, rotation, time=None):
        parts = self.new("geometry_msgs/Vector3", *position), self.new("geometry_msgs/Quaternion", *rotation)
        link = self.header(time or 0, parent), child, self.new("geometry_msgs/Transform", *parts)
        message = self.new("tf2_msgs/TFMessage", [self.new("geometry_msgs/TransformStamped", *link)])
        self.log.append(("/tf_static" if time is None else "/tf", time or 0, message))
        return self

    def mount(self):
        return self.tf("base_link", "/camera_link", (0, 0, 0.5), LEVEL).tf("camera_link", EYE, (0, 0, 0), OPTICAL)

    def drive(self, topic, rotation=LEVEL):
        for time in (0, 0.1, 0.2, 0.3):
            parts = self.new("geometry_msgs/Point", time, 0, 0), self.new("geometry_msgs/Quaternion", *rotation)
            header, pose = self.header(time, "odom"), self.new("geometry_msgs/Pose", *parts)
            if topic == "/tf":
                self.tf("odom", "base_link", (time, 0, 0), rotation, time).tf("map", "odom", (0, 0, 7), LEVEL, time)
            elif topic == "/odom":
                twist = self.new("geometry_msgs/Twist", *[self.new("geometry_msgs/Vector3", 0, 0, 0)] * 2)
                pose = self.new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
                twist = self.new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
                self.log.append((topic, time, self.new("nav_msgs/Odometry", header, "base_link", pose, twist)))
            else:
                self.log.append((topic, time, self.new("geometry_msgs/PoseStamped", header, pose)))
        return self

    def save(self, folder):
        path = folder / ("run.bag" if self.ros1 else "run")
        storage = rosbag2.StoragePlugin.MCAP if self.version == "mcap" else rosbag2.StoragePlugin.SQLITE3
        serialize = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        connections = {}
        with rosbag1.Writer(path) if self.ros1 else rosbag2.Writer(path, version=9, storage_plugin=storage) as writer:
            for topic, time, message in sorted(self.log, key=lambda entry: entry[1]):
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=self.store)
                logged = START * 10**9 + round(time * 1e9)
                writer.write(connections[topic], logged, serialize(message, message.__msgtype__))
        return path


def frames_of(path, **options):
    return Recording.open(path, Reading(**options)).clips[0].frames


@pytest.mark.parametrize(
    ("version", "images", "poses"),
    [("bag", "", "/tf"), ("db3", "/compressed", "/odom"), ("mcap", "", "/odom"), ("mcap", "/compressed", "/tf")],
)
def test_images_intrinsics_and_poses(tmp_path, version, images, poses):
    path = Recorder(version).images("/camera/image_raw" + images).info().mount().drive(poses).save(tmp_path)
    frames = frames_of(next(path.glob("*.mcap")) if version == "mcap" and images else path)
    assert [frame.time for frame in frames] == [START + 0.05, START + 0.15, START + 0.25]
    assert frames[0].camera == Camera(8, 6, 10, 11, 4.5, 2.5)
    np.testing.assert_allclose([f.T_world_camera for f in frames], [expected(x) for x in (0.05, 0.15, 0.25)], atol=1e-5)
    order = [0, 1, 2, 1, 1, 0, 2]
    assert [frames[index].load()[0, 0].tolist() for index in order] == [[index, 100, 200] for index in order]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda index: frames[index].load()[0, 0, 0], order * 3)) == order * 3


def test_frames_of_tf_can_be_chosen(tmp_path):
    path = Recorder("db3").images().info().mount().drive("/tf").save(tmp_path)
    with closing(sqlite3.connect(path / "run.db3")) as database, database:
        database.execute("DELETE FROM message_definitions")  # As in bags from ROS 2 Humble and before.
    np.testing.assert_allclose(frames_of(path, world_frame="map")[0].T_world_camera, expected(0.05, 7.5), atol=1e-5)
    np.testing.assert_allclose(frames_of(path, camera_frame="camera_link")[0].T_world_camera, expected(0.05), atol=1e-5)
    on_hand = frames_of(path, camera_frame="base_link", hand_eye=(0, 0, 2, *OPTICAL), time_shift=0.02)[0]
    np.testing.assert_allclose(on_hand.T_world_camera, expected(0.07, 2), atol=1e-5)
    inside_out = frames_of(path, world_frame=EYE, camera_frame="odom")[0]
    np.testing.assert_allclose(np.linalg.inv(inside_out.T_world_camera), expected(0.05), atol=1e-5)
    with pytest.raises(WhatwhereError, match="its frames are: base_link, camera_link"):
        frames_of(path, world_frame="earth")


def test_a_pose_topic_is_a_body_unless_told_otherwise(tmp_path):
    recorder = Recorder("bag").images().info().drive("/pose").drive("/goal_pose").drive("/slam", OPTICAL)
    recording = Recording.open(path := recorder.save(tmp_path))
    assert "from /pose (--pose-topic can name /slam)" in recording.notes[0]
    for frames in (recording.clips[0].frames, frames_of(path, pose_topic="slam", camera_axes="opencv")):
        np.testing.assert_allclose(frames[0].T_world_camera, expected(0.05, 0), atol=1e-5)


def test_a_cameras_own_frames_are_not_poses(tmp_path):
    recording = Recording.open(Recorder("bag").images().info(binning=2).mount().save(tmp_path))
    frame = recording.clips[0].frames[0]
    assert (frame.T_world_camera, frame.camera) == (None, Camera(8, 6, 5, 5.5, 2.25, 1.25))
    assert "Found no poses" in recording.notes[0]


def test_raw_images_use_k_and_d_and_rectified_ones_p(tmp_path):
    recorder = Recorder("bag").images().images("/camera/image_rect").info("equidistant", [0, 0, 0, 0])
    path = recorder.mount().drive("/tf").save(tmp_path)
    raw, rectified = frames_of(path)[0], frames_of(path, images="/camera/image_rect")[0]
    np.testing.assert_allclose(raw.lens.stored_points(np.array([14.5, 2.5])), [4.5 + 10 * np.pi / 4, 2.5])
    assert (rectified.camera, bool(rectified.lens.distortion)) == (Camera(8, 6, 9, 9, 3.5, 2.5), False)
    assert rectified.T_world_camera[1, 3] == pytest.approx(-0.1)  # The right camera of a pair.
    with pytest.raises(WhatwhereError, match="it has: /camera/image_raw, /camera/image_rect"):
        frames_of(path, images="/image")


@pytest.mark.parametrize(
    ("encoding", "rows", "colour"),
    [
        ("rgba8", [[9, 8, 7, 0] * 4], (9, 8, 7)),
        ("mono8", [[5, 5, 5, 5, 99, 99]], (5, 5, 5)),
        ("mono16", [[128, 0] * 4], (128, 128, 128)),
        ("bayer_rggb8", [[200, 100] * 2, [100, 10] * 2], (200, 100, 10)),
        ("bayer_gbrg8", [[100, 10] * 2, [200, 100] * 2], (200, 100, 10)),
        ("yuv422", [[90, 81, 240, 81] * 2], (255, 0, 0)),
        ("yuv422_yuy2", [[81, 90, 81, 240] * 2], (255, 0, 0)),
    ],
)
def test_encodings(encoding, rows, colour):
    data = np.uint8(rows * (4 // len(rows))).flatten()
    message = SimpleNamespace(encoding=encoding, width=4, height=4, step=len(rows[0]), is_bigendian=1, data=data)
    np.testing.assert_allclose(message_image(message, "It"), np.full((4, 4, 3), colour), atol=2)
    message.data = data[:-1]
    with pytest.raises(WhatwhereError, match="which is not 4x4"):
        message_image(message, "It")


def test_twelve_bits_in_sixteen():
    data = np.array([4095, 819], "<u2").view(np.uint8)
    message = SimpleNamespace(encoding="mono16", width=2, height=1, step=4, is_bigendian=0, data=data)
    assert message_image(message, "It", bits=12)[0, :, 0].tolist() == [255, 51]


def test_a_camera_outside_tf_is_told_which_frames_move(tmp_path):
    path = Recorder("bag").images().info().drive("/tf").save(tmp_path)
    with pytest.raises(WhatwhereError, match=r"--camera-frame.* these move: base_link\."):
        frames_of(path, hand_eye=(0, 0, 2, *OPTICAL))


@pytest.mark.parametrize("version", ["bag", "db3", "mcap"])
def test_a_bag_that_is_cut_short_is_named(tmp_path, version):
    path = Recorder(version).images().save(tmp_path)
    file = path if path.is_file() else path / f"run.{version}"
    content = file.read_bytes()
    for length in (len(content) // 2, 10, 0):
        file.write_bytes(content[:length])
        with pytest.raises(WhatwhereError, match=r"Cannot read the bag .*run"):
            Recording.open(path)


def test_a_nan_pose_is_named_or_skipped(tmp_path):
    recorder = Recorder("bag").images().info().mount().drive("/tf").tf("odom", "base_link", (np.nan, 0, 0), LEVEL, 0.12)
    with pytest.raises(WhatwhereError, match=r"tf from odom to base_link at 1700000000\.120 s: the pose holds NaN"):
        frames_of(path := recorder.save(tmp_path))
    assert len(frames_of(path, skip_missing=True)) == 3


def test_a_missing_extra_prints_its_install_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    (tmp_path / "a.mcap").touch()
    with pytest.raises(WhatwhereError, match=r"pip install 'whatwhere\[ros\]'"):
        Recording.open(tmp_path / "a.mcap")


def test_the_real_bag_is_upright(real_data):
    frames = frames_of(real_data / "rosbag/trimmed_locoffice.bag")
    assert (len(frames), frames[2].load().shape, frames[0].camera) == (3, (800, 848, 3), None)
    assert frames[2].T_world_camera[2, 1] < -0.99  # The image's down is the world's.


def test_tracks_keep_the_numbers_of_frames_when_one_is_skipped(tmp_path, monkeypatch):
    path, numbers = Recorder("bag").images(times=(-3, 0.05, 0.15)).info().mount().drive("/tf").save(tmp_path), []
    monkeypatch.setattr(MotFile, "add", lambda self, index, found: numbers.append(index))
    assert main(["segment", str(path), "--out", str(tmp_path / "out"), "--track", "--skip-missing"]) == 0
    assert numbers == [1, 2]
