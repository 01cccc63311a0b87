"""The check, on images from a ray caster that shares no code with the package."""

import json
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from whatwhere import Camera, Library, Reading, Recording, WhatwhereError, check
from whatwhere.commands.main import main
from whatwhere.recordings.check.verdict import require_agreement
from whatwhere.render.objects import built_in_object
from whatwhere.sim.workspace import TableWorld

CAMERA = Camera(112, 84, 100.0, 100.0, 56.0, 42.0)
FRAMES = 16
OPENGL = np.diag([1.0, -1, -1, 1])
PAINT = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32), None, 1.5)
PAINT = (128 + 50 * PAINT / PAINT.std()).clip(0, 255).astype(np.uint8)


def cast(T, half_sides, *, inside):
    """The image of a painted box round the origin, and where it was hit."""
    x, y = np.meshgrid(np.arange(CAMERA.width) + 0.5, np.arange(CAMERA.height) + 0.5)
    rays = np.dstack([(x - CAMERA.cx) / CAMERA.fx, (y - CAMERA.cy) / CAMERA.fy, np.ones_like(x)]) @ T[:3, :3].T
    walls = np.sort([(side * np.array(half_sides) - T[:3, 3]) / rays for side in (-1, 1)], axis=0)
    entry, leave = walls[0].max(axis=-1), walls[1].min(axis=-1)
    points = (T[:3, 3] + rays * (leave if inside else entry)[..., None]) / max(half_sides)
    u, v = np.moveaxis((points @ [[60, 9], [14, 55], [37, -41]] + 128).astype(np.float32), -1, 0)
    return cv2.remap(PAINT, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP), entry < leave


def room(poses):
    return [cast(T, (2.0, 1.2, 2.5), inside=True)[0] for T in poses]


def pose(turn, position):
    T = np.eye(4)
    T[:3, :3], T[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), position
    return T


def wave(speeds, phases):
    return np.sin(np.arange(FRAMES)[:, None] * speeds + phases)


TURNS = (0.1, 0.6, 0.2) + wave((0.5, 0.35, 0.3), (0, 1, 2)) * (0.12, 0.25, 0.1)
POSITIONS = (0.3, 0.1, -0.4) + wave((0.4, 0.55, 0.25), (2, 0, 1)) * (0.35, 0.15, 0.4)
POSES = np.array([pose(*each) for each in zip(TURNS, POSITIONS, strict=True)])
IMAGES = room(POSES)


def checked(images, poses, **more):
    return check(Recording.from_arrays(images, CAMERA, poses, **more))


def misread(poses):
    """As when w x y z is taken for x y z w."""
    swapped = poses.copy()
    swapped[:, :3, :3] = Rotation.from_quat(
        Rotation.from_matrix(poses[:, :3, :3]).as_quat()[:, [3, 0, 1, 2]]
    ).as_matrix()
    return swapped


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for index, image in enumerate(IMAGES):
        Image.fromarray(image).save(folder / f"{index:02d}.png")
    return folder


def native(folder, pictures, matrices, focal=CAMERA.fx):
    frames = [
        {"file_path": str(pictures / f"{n:02d}.png"), "transform_matrix": T.tolist()} for n, T in enumerate(matrices)
    ]
    (folder / "transforms.json").write_text(json.dumps({"fl_x": focal, "frames": frames}))
    return folder


def test_a_robots_usual_noise_passes():
    rng, step = np.random.default_rng(1), np.linalg.norm(np.diff(POSITIONS, axis=0), axis=1).mean()
    noisy = [T @ pose(rng.normal(0, np.radians(0.2), 3), rng.normal(0, 0.05 * step, 3)) for T in POSES]
    verdict = checked(IMAGES, noisy)
    assert (verdict.ok, verdict.conclusive, list(verdict.notices)) == (True, True, [])


@pytest.mark.parametrize(
    ("matrices", "focal", "mended"),
    [
        (np.linalg.inv(POSES @ OPENGL), 100, Reading(invert_poses=True)),
        (POSES, 100, Reading(camera_axes="opencv")),
        (misread(POSES @ OPENGL), 100, Reading(quaternion_order="wxyz")),
        (POSES @ OPENGL, 200, Reading(focal_scale=0.5)),
        (np.roll(POSES @ OPENGL, 4, axis=0), 100, Reading(frame_shift=4)),
        (np.linalg.inv(POSES), 50, Reading(invert_poses=True, camera_axes="opencv", focal_scale=2.0)),
    ],
)
def test_each_mistake_is_named_by_the_option_that_mends_it(tmp_path, pictures, matrices, focal, mended):
    verdict = check(native(tmp_path, pictures, matrices, focal))
    assert not verdict.ok
    assert verdict.mended == mended
    assert check(tmp_path, mended).ok


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (Reading(invert_poses=True, pose_scale=2.0), "leave out --invert-poses."),
        (Reading(quaternion_order="xyzw", camera_axes="ros"), "leave out --quaternion-order xyzw --camera-axes ros."),
        (Reading(frame_shift=-3), "leave out --frame-shift -3."),
    ],
)
def test_advice_allows_for_the_options_already_given(tmp_path, pictures, given, advice):
    verdict = check(native(tmp_path, pictures, POSES @ OPENGL), given)
    assert advice in verdict.problems[0]
    assert verdict.mended == Reading(pose_scale=given.pose_scale)


def test_advice_allows_for_the_formats_own_convention(tmp_path, pictures):
    """COLMAP wants world-to-camera and w first, and gets neither."""
    (tmp_path / "cameras.txt").write_text("1 PINHOLE 112 84 100 100 56 42\n")
    rows = np.hstack([Rotation.from_rotvec(TURNS).as_quat(), POSITIONS])
    lines = [f"{n + 1} {' '.join(map(str, row))} 1 {n:02d}.png\n\n" for n, row in enumerate(rows)]
    (tmp_path / "images.txt").write_text("".join(lines))
    given = Reading(images=str(pictures))
    assert check(tmp_path, given).mended == replace(given, invert_poses=True, quaternion_order="xyzw")


def test_a_hands_poses_are_told_by_the_angle_of_the_mount():
    verdict = checked(IMAGES, POSES @ pose((0.5, -0.3, 0.9), (0.05, 0, 0.1)))
    assert verdict.mended is None
    assert "--hand-eye" in verdict.problems[0]
    assert float(re.search(r"about (\d+) degrees", verdict.problems[0])[1]) == pytest.approx(61.4, abs=4)


def test_poses_of_another_run_fail_with_general_advice():
    verdict = checked(IMAGES, np.random.default_rng(2).permutation(POSES))
    assert verdict.mended is None
    assert "--time-shift" in verdict.problems[0]


def test_a_jump_is_named_but_does_not_stop_learning(caplog):
    images, poses = IMAGES + IMAGES[-2::-1], np.concatenate([POSES, POSES[-2::-1]])
    poses[11, :3, 3] += (0.2, 1.5, 0)
    recording = Recording.from_arrays(images, CAMERA, poses)
    verdict = check(recording)
    assert (verdict.ok, verdict.outliers) == (False, ["frame_000011"])
    require_agreement(recording)
    assert "frame_000011" in caplog.text


@pytest.mark.parametrize("seed", [110, 111, 115])
def test_sparse_photographs_of_repeating_patterns_raise_no_false_alarm(seed):
    world = TableWorld([built_in_object("house"), built_in_object("mug")], seed)
    views = world.circling(16)
    assert check(Recording.from_arrays([world.render(T).image for T in views], world.camera, np.array(views))).ok


def test_a_true_gap_is_no_jump():
    poses = [pose((0, 0.06 * time, 0), (0.2 * time, 0, 0.05 * time)) for time in (0, 0.1, 0.2, 0.3, 2, 2.1, 2.2, 2.3)]
    assert checked(room(poses), poses).ok


def test_a_standing_camera_passes_although_most_of_its_image_moves():
    images = [np.vstack([IMAGES[0][:30], np.roll(IMAGES[0][30:], 2 * n, axis=1)]) for n in range(8)]
    verdict = checked(images, [POSES[0]] * 8)
    assert verdict.ok
    assert "stands still, so depth cannot be learned" in verdict.notices[0]


def test_a_turning_camera_passes_with_a_notice():
    poses = [pose(turn, POSITIONS[0]) for turn in TURNS]
    verdict = checked(room(poses), poses)
    assert verdict.ok
    assert "only turns" in verdict.notices[0]


def test_poses_and_images_must_agree_on_whether_the_camera_moves():
    assert "but the images move" in checked(IMAGES, [POSES[0]] * FRAMES).problems[0]
    sliding = [pose(TURNS[0], position) for position in POSITIONS]
    for poses in (POSES, sliding):
        assert "--still-camera" in checked([IMAGES[0]] * FRAMES, poses).problems[0]


def test_a_turntable_is_judged_by_its_masks():
    poses = np.array([pose((0, 0.2 * n, 0), (0, 0, 0)) @ pose((-0.4, 0, 0), (0, 0, 0)) for n in range(FRAMES)])
    poses = poses @ pose((0, 0, 0), (0, 0, -2))
    shots = [cast(T, (0.5, 0.25, 0.2), inside=False) for T in poses]
    images, masks = [np.where(mask, image, IMAGES[0]) for image, mask in shots], [mask for _, mask in shots]
    verdict = checked(images, poses, masks=masks)
    assert (verdict.ok, verdict.conclusive) == (True, True)
    assert checked(images, np.linalg.inv(poses), masks=masks).mended.invert_poses


@pytest.mark.parametrize("images", [[np.full((84, 112), 90, np.uint8)] * FRAMES, IMAGES[:1]])
def test_images_that_show_nothing_fail_nothing(images):
    verdict = checked(images, np.linalg.inv(POSES)[: len(images)])
    assert (verdict.ok, verdict.conclusive) == (True, False)
    assert verdict.notices[0].startswith("Cannot tell")


def test_what_is_missing_is_a_problem():
    assert ["--poses" in problem for problem in checked(IMAGES, None).problems] == [True]
    assert ["--intrinsics" in problem for problem in check(Recording.from_arrays(IMAGES, None, POSES)).problems] == [
        True
    ]


def test_a_long_recording_loads_few_images():
    loads, order = [], [*range(FRAMES), *range(FRAMES - 2, 0, -1)] * 100

    class Counted(list):
        def __getitem__(self, index):
            loads.append(index)
            return IMAGES[order[index]]

    assert checked(Counted(order), POSES[order]).ok
    assert len(loads) < 300


def test_the_command_prints_json_and_draws_the_evidence(tmp_path, pictures, capsys):
    folder, out = str(native(tmp_path, pictures, POSES)), tmp_path / "out"
    assert main(["check", folder, "--json", "--out", str(out)]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert (printed["frames"], printed["ok"], len(printed["problems"])) == (FRAMES, False, 1)
    assert "Second frame, as mended" in (out / "check.html").read_text()
    assert printed["options"] == ["--camera-axes", "opencv"]
    (out / "check.html").write_text("mine")
    assert main(["check", folder, "--out", str(out)]) == 1
    assert (out / "check.html").read_text() == "mine"


def test_teaching_refuses_wrong_poses_unless_told_not_to_check(tmp_path, pictures, capsys, monkeypatch):
    def reached(*_, **__):
        raise WhatwhereError("Past the check.")

    monkeypatch.setattr("whatwhere.recognition.capture.recording.lesson_from_recording", reached)
    folder, library = native(tmp_path, pictures, POSES), tmp_path / "library"
    with pytest.raises(WhatwhereError, match="pass --camera-axes opencv"):
        Library(library).teach(folder)
    for option, said in (("--invert-poses", "in place of --invert-poses"), ("--no-check", "Past the check")):
        assert main(["teach", str(folder), "--library", str(library), option]) == 1
        assert said in capsys.readouterr().err
