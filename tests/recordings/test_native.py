import json
import math

import numpy as np
import pytest
from PIL import Image

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Frame, Recording
from whatwhere.recordings.truth import TrueObject, Truth, read_truth
from whatwhere.recordings.writer import write_clip

# A camera at (1, 2, 3) that looks along world +X with +Z up. Its right is -Y.
# OpenGL's columns are right, up and back; OpenCV's are right, down and forward.
ON_DISK = [[0, 0, -1, 1], [-1, 0, 0, 2], [0, 1, 0, 3], [0, 0, 0, 1]]
IN_MEMORY = np.array([[0, 0, 1, 1], [-1, 0, 0, 2], [0, -1, 0, 3], [0, 0, 0, 1]], dtype=float)
INTRINSICS = {"w": 8, "h": 6, "fl_x": 10, "fl_y": 11, "cx": 4.5, "cy": 2.5}
CAMERA = Camera(8, 6, 10, 11, 4.5, 2.5)


def make(folder, frames=({},), shared=INTRINSICS, encoding="utf-8"):
    """A clip whose image i is filled with the value i."""
    (folder / "images").mkdir(parents=True)
    for index in range(len(frames)):
        Image.new("RGB", (8, 6), (index,) * 3).save(folder / f"images/{index}.png")
    listed = [{"file_path": f"images/{i}.png", "transform_matrix": ON_DISK} | own for i, own in enumerate(frames)]
    (folder / "transforms.json").write_text(json.dumps(shared | {"frames": listed}), encoding=encoding)
    return folder


def frames_of(path):
    (clip,) = Recording.open(path).clips
    return clip.frames


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("matrix", [ON_DISK, ON_DISK[:3]])
def test_poses_come_back_in_opencv_axes(tmp_path, encoding, matrix):
    (frame,) = frames_of(make(tmp_path, [{"transform_matrix": matrix}], encoding=encoding) / "transforms.json")
    np.testing.assert_array_equal(frame.T_world_camera, IN_MEMORY)
    assert (frame.name, frame.camera, frame.time) == ("0", CAMERA, None)


def test_a_frames_intrinsics_override_the_shared_ones(tmp_path):
    frames = frames_of(make(tmp_path, [{"fl_x": 20}, {}]))
    assert [frame.camera for frame in frames] == [Camera(8, 6, 20, 11, 4.5, 2.5), CAMERA]


def test_a_field_of_view_is_enough(tmp_path):
    (frame,) = frames_of(make(tmp_path, shared={"camera_angle_x": math.pi / 2}))
    assert vars(frame.camera) == pytest.approx(vars(Camera(8, 6, 4, 4, 4, 3)))


def test_poses_and_intrinsics_are_optional(tmp_path):
    (frame,) = frames_of(make(tmp_path, [{"transform_matrix": None}], shared={}))
    assert (frame.camera, frame.T_world_camera) == (None, None)


def test_paths_may_have_backslashes_or_no_extension(tmp_path):
    frames = frames_of(make(tmp_path, [{"file_path": ".\\images\\1.png"}, {"file_path": "./images/0"}]))
    assert [(frame.name, frame.load()[0, 0, 0]) for frame in frames] == [("1", 1), ("0", 0)]


def test_frames_and_truth_are_ordered_by_time(tmp_path):
    times = [1700000000.000003, 1700000000.000001, 1700000000.000002]
    listed = [{"time": time, "objects": [{"id": i, "T_world_object": ON_DISK}]} for i, time in enumerate(times)]
    (clip,) = Recording.open(make(tmp_path, listed)).clips
    assert [frame.time for frame in clip.frames] == sorted(times)
    assert [frame.load()[0, 0, 0] for frame in clip.frames] == [1, 2, 0]
    assert [truth.objects[0].id for truth in read_truth(clip)] == [1, 2, 0]


def test_a_folder_of_clips_is_in_natural_order(tmp_path):
    make(tmp_path / "run10")
    make(tmp_path / "run2", [{}, {}])
    (tmp_path / "notes").mkdir()
    recording = Recording.open(str(tmp_path))
    assert ([clip.name for clip in recording.clips], recording.frame_count) == (["run2", "run10"], 3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"transform_matrix": [[math.nan] * 4] * 4}, "frame 1: the pose holds NaN"),
        ({"transform_matrix": np.diag([2, 2, 2, 1]).tolist()}, "frame 1: .* scaled"),
        ({"transform_matrix": np.diag([1, 1, -1, 1]).tolist()}, "mirror"),
        ({"transform_matrix": np.transpose(ON_DISK).tolist()}, "transposed"),
        ({"transform_matrix": [[1, 0], [0]]}, "4 rows of 4"),
        ({"file_path": "images/gone.png"}, r"frames\[1\].*gone.png is listed but does not exist"),
        ({"file_path": None}, '"file_path" must be a path'),
        ({"w": 16, "h": 12}, "is 8x6, but its intrinsics are for 16x12"),
        ({"fl_x": "10"}, '"fl_x" must be a finite number'),
        ({"fl_x": 0}, "positive"),
        ({"time": 1.0}, 'frame 0 has no "time"'),
        ({"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR.* not supported"),
        ({"k4": 0.1}, "Undistort"),
    ],
)
def test_faults_are_named_on_opening(tmp_path, fields, message):
    with pytest.raises(WhatwhereError, match=message):
        Recording.open(make(tmp_path, [{}, fields]))


@pytest.mark.parametrize("text", ["", "{", "[]", '{"frames": []}', '{"frames": [3]}'])
def test_damaged_json_is_named(tmp_path, text):
    (tmp_path / "transforms.json").write_text(text)
    with pytest.raises(WhatwhereError, match=r"transforms\.json"):
        Recording.open(tmp_path)


def test_a_field_of_view_in_degrees_is_refused(tmp_path):
    with pytest.raises(WhatwhereError, match="radians"):
        Recording.open(make(tmp_path, shared={"camera_angle_x": 60}))


def test_a_later_image_of_another_size_fails_when_loaded(tmp_path):
    frames = frames_of(make(tmp_path, [{}, {}]))
    Image.new("RGB", (4, 3)).save(tmp_path / "images/1.png")
    with pytest.raises(WhatwhereError, match="is 4x3, but its intrinsics are for 8x6"):
        frames[1].load()


@pytest.mark.parametrize("lens", [{"k1": 0.4, "p1": 0.04}, {"distortion_params": [0.4, 0, 0, 0, 0.04, 0]}])
def test_distortion_is_removed_from_images_and_truth(tmp_path, lens):
    # The ray (0.5, 0) has r^2 = 0.25 and lands at (0.5 * (1 + 0.4 * 0.25), 0.04 * 0.25) = (0.55, 0.01):
    # 55 pixels right of the centre and 1 below it, where a pinhole would put it 50 to the right.
    shared = {"w": 121, "h": 21, "fl_x": 100, "cx": 60.5, "cy": 10.5} | lens
    make(tmp_path, [{"instance_path": "images/0.png"}], shared)
    dot = np.zeros((21, 121), np.uint8)
    dot[11, 115] = 200
    Image.fromarray(dot).save(tmp_path / "images/0.png")
    (clip,) = Recording.open(tmp_path).clips
    assert clip.frames[0].load()[10, 110, 0] == 200
    assert np.argwhere(read_truth(clip)[0].instances).tolist() == [[10, 110]]


def test_depth_is_read_as_millimetres(tmp_path):
    make(tmp_path, [{"depth_file_path": "depth.png"}, {}])
    Image.fromarray(np.full((6, 8), 40250, np.uint16)).save(tmp_path / "depth.png")
    first, second = read_truth(Recording.open(tmp_path).clips[0])
    np.testing.assert_array_equal(first.depth, np.full((6, 8), 40.25, np.float32), strict=True)
    assert (second.depth, second.instances, second.objects) == (None, None, ())


def red_frame(name="a", camera=CAMERA):
    return Frame(name, lambda: np.full((6, 8, 3), (255, 0, 0), np.uint8), camera, IN_MEMORY, 0.5)


def test_the_writer_gives_the_documented_files(tmp_path):
    depth = np.tile(np.float32([1.2346, 0, np.nan, np.inf, 70, -1, 65.535, 2]), (6, 1))
    truth = Truth(depth, np.full((6, 8), 300), (TrueObject(300, "cone", "wood", IN_MEMORY),))
    write_clip(tmp_path, iter([red_frame()]), iter([truth]))
    entry = {
        "file_path": "images/a.png",
        "time": 0.5,
        "transform_matrix": ON_DISK,
        "depth_file_path": "depth/a.png",
        "instance_path": "instances/a.png",
        "objects": [{"id": 300, "shape": "cone", "material": "wood", "T_world_object": IN_MEMORY.tolist()}],
    }
    assert json.loads((tmp_path / "transforms.json").read_text()) == INTRINSICS | {"frames": [entry]}
    assert Image.open(tmp_path / "images/a.png").getpixel((0, 0)) == (255, 0, 0)
    assert np.array(Image.open(tmp_path / "depth/a.png"))[0].tolist() == [1235, 0, 0, 0, 0, 0, 65535, 2000]
    (read,) = read_truth(Recording.open(tmp_path).clips[0])
    assert (read.instances == 300).all()
    assert (read.objects[0].shape, read.objects[0].material) == ("cone", "wood")
    np.testing.assert_array_equal(read.objects[0].T_world_object, IN_MEMORY)


def test_the_writer_keeps_cameras_that_differ(tmp_path):
    cameras = [CAMERA, Camera(8, 6, 5, 5, 4, 3), None]
    write_clip(tmp_path, [red_frame(str(index), camera) for index, camera in enumerate(cameras)])
    assert [frame.camera for frame in frames_of(tmp_path)] == cameras


def test_the_writer_overwrites_nothing(tmp_path):
    make(tmp_path)
    with pytest.raises(WhatwhereError, match="already holds"):
        write_clip(tmp_path, [red_frame("0")])
    (tmp_path / "transforms.json").unlink()
    with pytest.raises(WhatwhereError, match="already exists"):
        write_clip(tmp_path, [red_frame("0")])
    assert Image.open(tmp_path / "images/0.png").getpixel((0, 0)) == (0, 0, 0)


@pytest.mark.parametrize("names", [[], ["a", "A"], ["../a"]])
def test_a_refused_clip_leaves_no_recording(tmp_path, names):
    with pytest.raises(WhatwhereError):
        write_clip(tmp_path, map(red_frame, names))
    assert not (tmp_path / "transforms.json").exists()


def test_the_kitchen_opens_with_its_depth(real_data):
    (clip,) = Recording.open(real_data / "kitchen").clips
    depths = [truth.depth for truth in read_truth(clip) if truth.depth is not None]
    assert (len(clip.frames), len(depths)) == (400, 80)
    assert clip.frames[0].camera == Camera(320, 240, 262.5, 262.5, 160, 120)
    assert np.mean(np.stack(depths) > 0) == pytest.approx(0.72, abs=0.01)
    assert all(frame.T_world_camera[2, 1] < 0 for frame in clip.frames)  # The image's down is the world's.
