"""Each format against another library's reader, or against values worked out by hand."""

import json
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import trimesh
from pycocotools import mask as coco_masks

from whatwhere import Belief, Camera, WhatwhereError
from whatwhere.discovery.segmentation import FoundObject, Segmentation
from whatwhere.evaluation.tracks import boxes_of
from whatwhere.exports import video
from whatwhere.exports.bop import BopFile, image_ids, object_ids, scene_ids
from whatwhere.exports.cloud import CloudFile
from whatwhere.exports.coco import CocoFile
from whatwhere.exports.mot import MotFile
from whatwhere.exports.stored import stored_belief, stored_flow, stored_segmentation
from whatwhere.exports.video import VideoFile, frame_rate
from whatwhere.recordings.clip import Clip, Frame
from whatwhere.recordings.distortion import Distortion
from whatwhere.recordings.lens import Lens

CAMERA = Camera(160, 120, 120, 120, 80, 60)
K, BARREL = CAMERA.matrix().double().numpy(), np.array([-0.25, 0.08, 0.01, -0.005])
LENS = Lens(CAMERA, Distortion("opencv", tuple(BARREL)))
QUARTER_TURN = np.array([[0, -1, 0, 0.1], [1, 0, 0, 0.2], [0, 0, 1, 0.3], [0, 0, 0, 1]])


def segmentation(masks, depth=None):
    masks = np.asarray(masks, np.int32)
    objects = [FoundObject(n, box, 0.5, None, None, np.zeros(1), 0) for n, box in boxes_of(masks).items()]
    return Segmentation(masks, depth, tuple(objects))


def distorted(points):
    rays = np.c_[points, np.ones(len(points))] @ np.linalg.inv(K).T
    return cv2.projectPoints(rays, np.zeros(3), np.zeros(3), K, BARREL)[0].reshape(-1, 2)


def test_coco_masks_are_those_that_pycocotools_makes(tmp_path):
    random = np.random.default_rng(0)
    blocks = np.kron(random.integers(0, 9, (5, 4)), np.ones((61, 47), int))
    images = [random.integers(0, 4, (7, 9)), blocks, np.ones((3, 2), int), np.zeros((2, 2), int)]
    with CocoFile(tmp_path / "coco.json", tracked=True) as coco:
        for masks in images:
            coco.add('a "é".png', segmentation(masks))
    document = json.loads((tmp_path / "coco.json").read_text())
    assert document["images"][3] == {"id": 4, "file_name": 'a "é".png', "width": 2, "height": 2}
    assert len(document["annotations"]) == sum(len(np.unique(masks[masks > 0])) for masks in images)
    for each in document["annotations"]:
        expected = coco_masks.encode(np.asfortranarray(images[each["image_id"] - 1] == each["track_id"], np.uint8))
        assert each["segmentation"] == {"size": expected["size"], "counts": expected["counts"].decode()}
        assert (each["area"], each["bbox"]) == (coco_masks.area(expected), coco_masks.toBbox(expected).tolist())


def test_motchallenge_counts_frames_and_pixels_from_one(tmp_path):
    with MotFile(tmp_path / "tracks.txt") as tracks:
        tracks.add(0, segmentation([[0, 7, 7]]))
    assert (tmp_path / "tracks.txt").read_text() == "1,7,2,1,2,1,0.5,-1,-1,-1\n"


def test_bop_poses_are_model_to_camera_in_millimetres(tmp_path):
    other = Belief("mug", 0.5, {}, T_object_camera=np.eye(4))
    with BopFile(tmp_path / "a.csv", {"obj_000005": 5, "mug": 1}) as poses:
        poses.add(48, 3, Belief("obj_000005", 0.75, {}, T_object_camera=QUARTER_TURN, others=(other,)), 0.25)
        poses.add(48, 4, Belief(None, 0.9, {}))
    header, *rows = (line.split(",") for line in (tmp_path / "a.csv").read_text().splitlines())
    assert header == ["scene_id", "im_id", "obj_id", "score", "R", "t", "time"]
    assert [row[:4] + row[6:] for row in rows] == [["48", "3", "5", "0.75", "0.25"], ["48", "3", "1", "0.5", "0.25"]]
    assert [*map(float, rows[0][4].split())] == [0, 1, 0, -1, 0, 0, 0, 0, 1]
    assert [*map(float, rows[0][5].split())] == [-200, 100, -300]


def test_bop_ids_come_from_names_that_are_numbers(tmp_path):
    assert object_ids(["mug", "obj_000002", "005_can"]) == {"005_can": 1, "obj_000002": 2, "mug": 3}
    scene = Clip("", [Frame(name, None) for name in ("000003", "000011")], tmp_path / "000048")
    photos = Clip("", [Frame(name, None) for name in ("7", "b")], tmp_path / "photos")
    assert [[*scene_ids([clip]), *image_ids(clip)] for clip in (scene, photos)] == [[48, 3, 11], [0, 0, 1]]


@pytest.mark.parametrize("east", [0, 5e6])
def test_a_cloud_has_world_points_and_their_colours(tmp_path, east):
    image, pose = np.arange(9, dtype=np.uint8).reshape(1, 3, 3), QUARTER_TURN.copy()
    pose[0, 3] += east
    with CloudFile(tmp_path / "a.ply") as cloud:
        cloud.add(image, segmentation([[0, 4, 0]], np.array([[2, 4, np.nan]])), Camera(3, 1, 2, 2, 1, 1), pose)
    read = trimesh.load(tmp_path / "a.ply")
    assert read.vertices - (east, 0, 0) == pytest.approx(np.array([(0.6, -0.3, 2.3), (1.1, 1.2, 4.3)]), abs=1e-6)
    assert read.colors[:, :3].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_long_clips_cloud_is_bounded_and_has_every_frame(tmp_path):
    with CloudFile(tmp_path / "a.ply", 20, most_points=200) as cloud:
        for n in range(20):
            cloud.add(np.full((9, 9, 3), n, np.uint8), segmentation(np.zeros((9, 9)), np.ones((9, 9))), CAMERA)
    assert np.bincount(trimesh.load(tmp_path / "a.ply").colors[:, 0]).tolist() == [10] * 20


@pytest.mark.parametrize("codec", sorted(video.CODECS.keys() & av.codecs_available))
def test_a_video_has_even_sides_its_rate_and_its_colours(tmp_path, monkeypatch, codec):
    monkeypatch.setattr(video, "CODECS", {codec: video.CODECS[codec]})
    with VideoFile(tmp_path / "a.mp4", Fraction(30000, 1001)) as film:
        for shape in ((33, 51, 3), (33, 51, 3), (90, 70, 3)):
            film.add(np.full(shape, (200, 60, 30), np.uint8))
    with av.open(str(tmp_path / "a.mp4")) as container:
        assert container.streams.video[0].average_rate == Fraction(30000, 1001)
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in container.decode()], int)
    assert frames.shape == (3, 34, 52, 3)
    assert np.abs(frames[:, 8, 8] - (200, 60, 30)).max() < 8


@pytest.mark.parametrize("rate", [Fraction(30), Fraction(30000, 1001), Fraction(25, 2), Fraction(1, 5)])
def test_the_frame_rate_survives_times_rounded_to_milliseconds(rate):
    assert frame_rate([Frame("", None, time=round(float(n / rate), 3)) for n in range(90)]) == rate


@pytest.mark.parametrize("kind", [CocoFile, MotFile, CloudFile, VideoFile])
def test_an_interrupted_export_leaves_the_old_file_and_no_other(tmp_path, kind):
    (tmp_path / "old").write_text("old")
    with pytest.raises(KeyboardInterrupt), kind(tmp_path / "old"):
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(WhatwhereError, match="Cannot write"), kind(tmp_path / "old" / "new"):
        pass


def test_masks_and_depth_go_where_opencv_distorts_them():
    masks, pixels = np.zeros((120, 160), np.int32), CAMERA.pixels().numpy()
    masks[8:30, 10:40] = 3
    found = stored_segmentation(segmentation(masks, pixels[..., 0]), LENS)
    inside = distorted(pixels[masks == 3])
    x, y, w, h = found.objects[0].box
    assert [x, y, x + w, y + h] == pytest.approx([*inside.min(0) - 0.5, *inside.max(0) + 0.5], abs=1)
    columns, rows = inside.astype(int).T
    assert np.abs(found.depth[rows, columns] - pixels[masks == 3][:, 0]).max() <= 1
    assert found.depth[0, 0] == 0
    left, top, width, height = stored_belief(Belief("mug", 1, {}, box=(10, 8, 30, 22)), LENS).box
    assert [left, top, left + width, top + height] == pytest.approx([x, y, x + w, y + h], abs=1)


def test_both_ends_of_the_flow_go_through_the_lens():
    flow = stored_flow(np.full((120, 160, 2), (12, -5), np.float32), LENS)
    starts = np.array([(15.0, 20), (140, 100), (80, 60)])
    columns, rows = distorted(starts).astype(int).T
    assert flow[rows, columns] == pytest.approx(distorted(starts + np.array((12, -5))) - distorted(starts), abs=0.1)
    assert flow.dtype == np.float32
