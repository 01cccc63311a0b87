"""The exports and lens distortion through `segment`, `predict` and `recognize`."""

import json
import shutil
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image
from pycocotools.coco import COCO

from whatwhere import Agent, Belief, Recording, Segmenter
from whatwhere.commands import files
from whatwhere.commands.main import main
from whatwhere.discovery.segmentation import Segmentation
from whatwhere.evaluation.tracks import boxes_of, read_mot, score_tracks
from whatwhere.recordings.truth import read_truth
from whatwhere.sim.simulate import simulate

ALL = ("--track", "--coco", "--ply", "--video")
BARREL = (-0.12, 0.02, 0.0, 0.0)


def whatwhere(*arguments):
    return main([str(argument) for argument in arguments])


def pixels(path):
    return np.array(Image.open(path))


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms")
    simulate("rooms", folder, clips=2, seed=2000, quiet=True)
    return folder


@pytest.fixture
def clip(rooms, tmp_path):
    return shutil.copytree(rooms / "clip_00000", tmp_path / "clip")


def test_the_exports_agree_with_each_frames_files_and_with_the_truth(rooms, tmp_path):
    assert whatwhere("segment", rooms, "--out", tmp_path, "--fps", 5, *ALL) == 0
    coco = COCO(tmp_path / "coco.json")
    images = {image["file_name"]: number for number, image in coco.imgs.items()}
    for clip in Recording.open(rooms).clips:
        folder, truths = tmp_path / clip.name, read_truth(clip)
        tracks = read_mot(folder / "tracks.txt", len(clip.frames))
        for frame, boxes in zip(clip.frames, tracks, strict=True):
            listed = json.loads((folder / f"{frame.name}.json").read_text())["objects"]
            annotations = coco.imgToAnns[images[f"{clip.name}/images/{frame.name}.png"]]
            assert boxes == boxes_of(pixels(folder / f"{frame.name}.masks.png"))
            assert boxes == {each["id"]: tuple(each["box"]) for each in listed}
            assert boxes == {each["track_id"]: tuple(each["bbox"]) for each in annotations}
        scores = score_tracks([boxes_of(truth.instances) for truth in truths], tracks)
        assert scores.idf1 > 0.8 * scores.f1 > 0.4
        with av.open(str(folder / "overlay.mp4")) as video:
            assert (video.streams.video[0].average_rate, len(list(video.decode()))) == (5, len(clip.frames))
        depth, pose = truths[-1].depth.ravel(), clip.frames[-1].T_world_camera
        last = (trimesh.load(folder / "cloud.ply").vertices[-len(depth) :] - pose[:3, 3]) @ pose[:3, :3]
        assert np.median(np.abs(last[:, 2] / depth - 1)) < 0.15


def test_a_model_without_depth_leaves_none_behind_and_refuses_a_cloud(clip, tmp_path, monkeypatch, capsys):
    command = ("segment", clip, "--out", tmp_path / "out", "--fov-degrees", 30)
    assert whatwhere(*command) == 0
    assert "rough" in capsys.readouterr().err
    still = Segmenter.pretrained()
    still.config = replace(still.config, still_camera=True)
    monkeypatch.setattr(files, "open_segmenter", lambda _: still)
    assert whatwhere(*command, "--overwrite", "--ply") == 1
    assert "no depth" in capsys.readouterr().err
    assert any(tmp_path.glob("out/*.npy"))
    assert whatwhere(*command, "--overwrite", "--track") == 0
    assert "rough" not in capsys.readouterr().err
    assert not any(tmp_path.glob("out/*.npy"))


def test_exports_replace_nothing_unasked_and_a_failed_run_leaves_no_part(clip, tmp_path, capsys):
    out, images = tmp_path / "out", sorted((clip / "images").iterdir())
    out.mkdir()
    (out / "coco.json").write_text("mine")
    assert whatwhere("segment", clip, "--out", out, *ALL) == 1
    assert len(list(out.iterdir())) == 1
    for image in images:
        for copy in "ab":
            shutil.copy(image, image.with_stem(copy + image.stem))
    (clip / "images" / "z.png").write_text("damaged")
    assert whatwhere("segment", clip / "images", "--out", out, "--overwrite", *ALL) == 1
    assert (out / "coco.json").read_text() == "mine"
    assert {path.suffix for path in out.iterdir()} == {".json", ".npy", ".png"}
    assert whatwhere("segment", images[0].rename(clip / "coco.png"), "--out", tmp_path / "other", "--coco") == 1
    assert "both an export" in capsys.readouterr().err


def test_results_are_in_the_pixels_of_a_distorted_recording(clip, tmp_path):
    frames = Recording.open(clip).clips[0].frames
    camera, truths = frames[0].camera, list(read_truth(Recording.open(clip).clips[0]))
    grid, K = camera.pixels().numpy(), camera.matrix().numpy()
    source = cv2.undistortPoints(grid.reshape(-1, 1, 2), K, np.array(BARREL), P=K).reshape(grid.shape) - 0.5
    for path in (clip / "images").iterdir():
        Image.fromarray(cv2.remap(pixels(path), source, None, cv2.INTER_LINEAR)).save(path)
    for command in ("segment", "predict"):
        assert whatwhere(command, clip, "--out", tmp_path / command, "--distortion", *BARREL) == 0
    wrong = np.zeros(2)
    for frame, truth in zip(frames[1:-1], truths[1:-1], strict=True):
        masks, objects = pixels(tmp_path / "segment" / f"{frame.name}.masks.png") > 0, truth.instances > 0
        bent = cv2.remap(np.uint8(objects), source, None, cv2.INTER_NEAREST) > 0
        wrong += (masks != bent).sum(), (masks != objects).sum()
        assert ((pixels(tmp_path / "predict" / f"{frame.name}.masks.png") > 0) != masks).mean() < 0.005
        picture = pixels(tmp_path / "segment" / f"{frame.name}.overlay.png")
        assert np.array_equal(picture[~masks], pixels(clip / "images" / f"{frame.name}.png")[~masks])
        assert np.load(tmp_path / "segment" / f"{frame.name}.depth.npy")[0, 0] == 0
        assert not np.load(tmp_path / "predict" / f"{frame.name}.flow.npy")[0, 0].any()
    assert wrong[0] < 0.8 * wrong[1]


def test_compressing_shrinks_overlays_and_keeps_their_pixels(clip, tmp_path):
    image = next((clip / "images").iterdir())
    assert whatwhere("segment", image, "--out", tmp_path / "a") == 0
    assert whatwhere("segment", image, "--out", tmp_path / "b", "--compress") == 0
    plain, compressed = sorted(tmp_path.glob("*/*.overlay.png"))
    assert np.array_equal(pixels(plain), pixels(compressed))
    assert compressed.stat().st_size < plain.stat().st_size


def test_ids_beyond_16_bits_are_stored_as_colours(tmp_path):
    files.write_masks(tmp_path / "a.png", Segmentation(np.array([[0, 1 + 256 * 2 + 65536 * 3]], np.int32), None, ()))
    assert pixels(tmp_path / "a.png").tolist() == [[[0, 0, 0], [1, 2, 3]]]


def test_recognize_writes_a_bop_scenes_poses_and_bends_boxes(built_in_library, tmp_path, monkeypatch, capsys):
    scene, results, pose = tmp_path / "000048", tmp_path / "results.csv", np.eye(4)
    (scene / "rgb").mkdir(parents=True)
    Image.new("RGB", (200, 100)).save(scene / "rgb" / "000007.png")
    (scene / "scene_camera.json").write_text('{"7": {"cam_K": [100, 0, 99.5, 0, 100, 49.5, 0, 0, 1]}}')
    pose[2, 3] = -0.5
    monkeypatch.setattr(Agent, "observe", lambda *_: Belief("mug", 1, {}, box=(100, 50, 100, 0), T_object_camera=pose))
    options = ("--library", built_in_library.folder, "--bop", results)
    assert whatwhere("recognize", scene / "rgb", *options) == 1
    assert whatwhere("recognize", scene, *options, "--json", "--distortion", -0.1, 0, 0, 0) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["box"] == [100, 50, 90, 0]
    assert "no intrinsics" in printed.err
    assert "2 is mug" in printed.err
    assert results.read_text().splitlines()[1].startswith("48,7,2,1,1 0 0 0 1 0 0 0 1,0 0 500,")
    assert whatwhere("recognize", scene, *options) == 1
    assert whatwhere("recognize", scene, *options, "--overwrite") == 0
