import av
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation, Slerp

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.interpolation import interpolate
from whatwhere.recordings.recording import Reading, Recording
from whatwhere.recordings.table import read_pose_table

POSE = [[0, 0, 1, 1.5], [-1, 0, 0, 2], [0, -1, 0, 3], [0, 0, 0, 1]]
ROW = "1.5,2,3,-0.5,0.5,-0.5,0.5"
HEADER = "x,y,z,qx,qy,qz,qw"
ROS = ",".join(f"field.pose.{part}" for part in ("position.x", "position.y", "position.z"))
ROS += "," + ",".join(f"field.pose.orientation.{axis}" for axis in "xyzw")
quick = settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


def table(folder, text, encoding="utf-8", **options):
    (folder / "t.csv").write_bytes(text.encode(encoding))
    return read_pose_table(folder / "t.csv", **options).poses


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("7.5 1.5 2 3 -0.5 0.5 -0.5 0.5", 7.5),
        ("My run\n7,5\t1,5\t2\t3\t-0,5\t0,5\t-0,5\t0,5\t\n", 7.5),
        (f"t,frame,{HEADER}\nms,,cm,cm,cm,-,-,-,-\n7500,base_link,150,200,300,-0.5,0.5,-0.5,0.5", 7.5),
        ("0 0 1 1.5 -1 0 0 2 0 -1 0 3", None),
        ("# time x y z qw qx qy qz\n7.5  1.5 2 3 0.5 -0.5 0.5 -0.5", 7.5),
        ('sep=;\r\n\r\n"Time (ms)";X [mm];Y [mm];Z [mm];QX;QY;QZ;QW\r\n7500;1500;2000;3000;-,5;,5;-,5;,5\r\n;;;', 7.5),
        (f'note,{HEADER},vx,timestamp\n"a, b",{ROW},,1970-01-01T01:00:07.5+01:00', 7.5),
        (f"%time,field.header.stamp,field.header.frame_id,{ROS}\n1,1700000000500000000,map,{ROW}", 1700000000.5),
        (
            "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z [], "
            "v_RS_R_x [m s^-1], b_w_RS_S_x [rad s^-1]\n7500000000,1.5,2,3,0.5,-0.5,0.5,-0.5,0,0",
            7.5,
        ),
        # A third of a turn about (-1, 1, -1).
        ("x y z rotvec_x rotvec_y rotvec_z\n1.5 2 3 -1.209199576156145 1.209199576156145 -1.209199576156145", None),
        ("posX,posY,posZ,Roll (°),pitch_deg,yaw_deg\n1.5,2,3,\N{MINUS SIGN}90,0,-90", None),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_tables_as_people_save_them(tmp_path, text, time, encoding):
    poses = table(tmp_path, text, encoding)
    np.testing.assert_allclose(poses.matrices, [POSE], atol=1e-12)
    assert poses.times is None if time is None else poses.times[0] == pytest.approx(time, rel=0, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no poses"),
        (f"{HEADER}\n#DIV/0!,2,3,0,0,0,1\n{ROW}", "line 2: '#DIV/0!' is not a number"),
        (f"{HEADER}\nft,ft,ft\n{ROW}", "line 2: 'ft' is neither a number nor a unit of x"),
        (f"{HEADER}\n{ROW}\n1,2,3,0", "line 3: there are 4 values where 7 belong"),
        (f"{HEADER}\n{ROW}\n1,{ROW}", "line 3: there are 8 values"),
        (f"{HEADER}\n1,2,NaN,0,0,0,1", "line 2: the pose holds NaN.*--skip-missing"),
        (f"{HEADER}\n1,2,three,0,0,0,1", "line 2: 'three' is not a number"),
        (f'{HEADER}\n"1,234",2,3.5,0,0,0,1', "'1,234' is not a number"),
        (f"{HEADER}\n1,2,3,1,2,3,4", "length is not 1"),
        (f"{HEADER},pos_x\n{ROW},0", "more than one column could be x"),
        ("t,x,y,z,rx,ry,rz,grip\n0,1,2,3,0,0,0,1", "the columns are t, x, y, z, rx"),
        ("x,y,z,roll,pitch,yaw\n1,2,3,0,0,1", "yaw_deg or yaw_rad"),
        (f"t,{HEADER}\n01/02/2024 10:00,{ROW}", "neither seconds nor an ISO 8601 date"),
    ],
)
def test_faults_name_the_line(tmp_path, text, message):
    with pytest.raises(WhatwhereError, match=message):
        table(tmp_path, text)


@quick
@given(st.permutations(range(8)), st.sampled_from(";\t, |"), st.booleans(), st.sampled_from("fe"), st.integers(0, 99))
def test_any_order_and_style_of_columns_gives_the_same_poses(tmp_path, order, separator, comma, style, seed):
    random = np.random.default_rng(seed)
    rotations, positions = Rotation.from_rotvec(random.normal(size=(3, 3))), random.normal(size=(3, 3)) * 1000
    rows = np.c_[[2, 1, 0], positions, rotations.as_quat()][:, order]
    lines = [np.array(["t", *HEADER.split(",")])[order], *([f"{value:.9{style}}" for value in row] for row in rows)]
    text = "\n".join(map(separator.join, lines))
    matrices = table(tmp_path, text.replace(".", ",") if comma and separator != "," else text).matrices[::-1]
    np.testing.assert_allclose(matrices[:, :3, :3], rotations.as_matrix(), atol=1e-6)
    np.testing.assert_allclose(matrices[:, :3, 3], positions, atol=1e-5)


@quick
@given(st.integers(0, 99))
def test_interpolation_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    times, wanted = np.cumsum(random.uniform(0.01, 0.4, 5)), random.uniform(0, 1, 9)
    wanted = times[0] + wanted * np.ptp(times)
    rotations, poses = Rotation.from_rotvec(random.normal(size=(5, 3))), np.tile(np.eye(4), (5, 1, 1))
    poses[:, :3, :3], poses[:, 0, 3] = rotations.as_matrix(), times**2
    found = interpolate(times, poses, wanted)
    np.testing.assert_allclose(found[:, :3, :3], Slerp(times, rotations)(wanted).as_matrix(), atol=1e-9)
    np.testing.assert_allclose(found[:, 0, 3], np.interp(wanted, times, times**2))


def test_poses_are_not_made_up_outside_the_trajectory_or_in_its_gaps():
    times, poses, wanted = np.array([0, 0.1, 0.2, 5]), np.tile(np.eye(4), (4, 1, 1)), np.array([-0.1, 0, 0.2, 2, 5, 6])
    assert np.isnan(interpolate(times, poses, wanted)[:, 0, 0]).tolist() == [1, 0, 0, 1, 0, 1]
    assert np.isnan(interpolate(times, poses, wanted, 9)[:, 0, 0]).tolist() == [1, 0, 0, 0, 0, 1]


def positions(path, **options):
    frames = Recording.open(path, Reading(fov_degrees=60, **options)).clips[0].frames
    return {frame.name: round(frame.T_world_camera[0, 3], 4) for frame in frames}


def rows(key, *values):
    """A table in which row i has x = i."""
    return f"{key},{HEADER}\n" + "".join(f"{value},{x},0,0,0,0,0,1\n" for x, value in enumerate(values))


@pytest.mark.parametrize(
    ("names", "text", "options", "expected"),
    [
        (["f9", "f10"], rows("other", "a", "b"), {}, [0, 1]),
        (["f9", "f10"], rows("time", 5, 6), {}, [0, 1]),
        (["f9", "f10", "f11"], rows("File name", "C:\\run\\F10.JPG", "f9"), {}, [1, 0, None]),
        (["f9", "f10", "f11"], rows("frame", 11, 9), {}, [1, None, 0]),
        (["0", "1"], rows("frame", 1, 2), {}, [0, 1]),
        (["0", "1", "2"], rows("time", 0, 0.4), {"fps": 10}, [0, 0.25, 0.5]),
        (["5.1", "5.25"], rows("time", 5, 5.5), {}, [0.2, 0.5]),
        (["1700000000100000000"], rows("time", 1700000000, 1700000000.4), {}, [0.25]),
    ],
)
def test_rows_are_matched_to_images(tmp_path, names, text, options, expected):
    (tmp_path / "images").mkdir()
    for name in names:
        Image.new("RGB", (8, 6)).save(tmp_path / f"images/{name}.png")
    (tmp_path / "poses.csv").write_text(text)
    assert positions(tmp_path, **options) == {n: x for n, x in zip(names, expected, strict=True) if x is not None}


def test_a_video_takes_the_table_beside_it(tmp_path):
    with av.open(video := tmp_path / "walk.avi", "w") as container:
        stream = container.add_stream("mpeg4", rate=10, width=32, height=32)
        for frame in [av.VideoFrame(32, 32, "yuv420p") for _ in range(3)] + [None]:
            container.mux(stream.encode(frame))
    (tmp_path / "walk.csv").write_text(rows("time", 100, 200, 300))
    assert list(positions(video).values()) == [0, 1, 2]
    (tmp_path / "walk.csv").write_text(rows("time", 100, 100.4))
    with pytest.raises(WhatwhereError, match=r"--time-shift 100\.0"):
        positions(video)
    assert list(positions(video, time_shift=100).values()) == [0, 0.25, 0.5]
    for text in (rows("time", 100, 100.4), "Filmed on a Tuesday."):  # Without intrinsics, nothing needs the poses.
        (tmp_path / "walk.csv").write_text(text)
        assert Recording.open(video).frame_count == 3
