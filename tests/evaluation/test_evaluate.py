"""A network that looks up the simulator's truth must score perfectly, and predict the true motion."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from whatwhere.discovery.imagination import Imagination
from whatwhere.discovery.model import ModelConfig
from whatwhere.discovery.paper.recipe import PaperRecipe
from whatwhere.discovery.percept import Percept
from whatwhere.discovery.predictor import Predictor
from whatwhere.discovery.segmenter import Segmenter
from whatwhere.errors import WhatwhereError
from whatwhere.evaluation.evaluate import evaluate
from whatwhere.recordings.recording import Clip, Recording
from whatwhere.recordings.truth import read_truth
from whatwhere.sim.simulate import simulate


class Oracle(torch.nn.Module):
    def __init__(self, recording, *, depth_factor=1.0):
        super().__init__()
        self.imagination = Imagination((8, 8))
        self.depth_factor = depth_factor
        self.known = {
            frame.load().tobytes(): (frame, truth)
            for clip in recording.clips
            for frame, truth in zip(clip.frames, read_truth(clip), strict=True)
        }

    def for_inference(self):
        pass

    def perceive(self, images, camera):
        frame, truth = self.known[(images[0].permute(1, 2, 0) * 255).round().byte().numpy().tobytes()]
        ids = [body.id for body in truth.objects]
        poses = np.stack([np.linalg.solve(frame.T_world_camera, body.T_world_object) for body in truth.objects])
        yaws = np.arctan2(-poses[:, 0, 0], poses[:, 2, 0])
        fields = (
            np.stack([truth.instances == each for each in (0, *ids)]),
            truth.depth * self.depth_factor,
            10 * np.eye(10)[ids],
            poses[:, :3, 3],
            torch.tensor(300 * np.cos(np.arange(120) * math.tau / 120 - yaws[:, None])).log_softmax(-1).numpy(),
        )
        tensors = (torch.tensor(field, dtype=torch.float32)[None] for field in fields)
        return Percept(*tensors, torch.ones(1, len(ids), dtype=torch.bool))


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms")
    simulate("rooms", folder, clips=2, seed=3, quiet=True)
    return Recording.open(folder)


def oracle(rooms, stride=1, **options):
    torch.manual_seed(0)
    config = ModelConfig(PaperRecipe(), rooms.clips[0].frames[0].camera, 4.0, stride)
    return Segmenter(config, Oracle(rooms, **options), "cpu")


def test_the_truth_scores_perfectly(rooms):
    scores = evaluate(rooms, oracle(rooms), predictions=4)
    single, prediction = scores.single_images, scores.prediction
    assert (single.images, single.ari_fg, single.iou, single.f1, single.code_match_rate) == (14, 1, 1, 1, 1)
    assert single.abs_rel == single.abs_rel_objects == 0
    assert single.bearing_error_degrees < 1e-3
    assert single.distance_error < 1e-5
    assert prediction.frames == 4
    assert prediction.object_error_ratio < 0.5
    assert prediction.yaw_rate_error_degrees < 0.1 < prediction.zero_yaw_rate_error_degrees


def test_depth_that_is_a_tenth_too_far_shows_in_distance_but_not_in_bearing(rooms):
    single = evaluate(rooms, oracle(rooms, depth_factor=1.1), predictions=0).single_images
    assert (single.abs_rel, single.abs_rel_objects, single.distance_error) == pytest.approx((0.1,) * 3, abs=1e-4)
    assert single.bearing_error_degrees < 1e-3


def test_without_truth_or_poses_only_the_share_of_objects_is_scored(rooms):
    frames = [replace(frame, T_world_camera=None) for frame in rooms.clips[0].frames]
    scores = evaluate(Recording([Clip("", frames)]), oracle(rooms)).to_json()
    assert {key for key, value in scores.items() if value} == {"images", "object_share"}


@pytest.mark.parametrize(("seconds", "stride"), [(None, 1), (None, 2), (0.1, 2)])
def test_velocities_are_in_the_world_and_per_second_when_there_are_times(rooms, seconds, stride):
    clip, truths = rooms.clips[0], read_truth(rooms.clips[0])
    frames = [replace(frame, time=seconds and 5 + seconds * index) for index, frame in enumerate(clip.frames)]
    predictor = Predictor(oracle(rooms, stride))
    (cue,) = predictor.cues(Clip("", frames), [4])
    forecast = predictor.forecast(cue.seen, cue.T_world_next, ahead=cue.ahead)
    assert (cue.earlier, forecast.time_unit) == (3 - stride, "second" if seconds else "frame")
    assert cue.ahead == pytest.approx(seconds or 1)
    assert forecast.objects
    for found, moving in zip(forecast.segmentation.objects, forecast.objects, strict=True):
        now, later = (truths[index].objects[found.slot].T_world_object for index in (3, 4))
        assert moving.velocity == pytest.approx((later - now)[:3, 3] / (seconds or 1), abs=2e-3)
        turn = later[:3, :3] @ now[:3, :3].T
        assert moving.yaw_rate * (seconds or 1) == pytest.approx(math.atan2(turn[1, 0], turn[0, 0]), abs=2e-3)
        assert cue.seen.previous.objects[moving.previous_id - 1].slot == found.slot


def test_uneven_time_steps_scale_the_motion(rooms):
    frames, predictor = rooms.clips[0].frames, Predictor(oracle(rooms))
    even = predictor(replace(frames[1], time=None), replace(frames[3], time=None), frames[5].T_world_camera)
    uneven = predictor(replace(frames[2], time=2), replace(frames[3], time=3), frames[5].T_world_camera, ahead=2)
    np.testing.assert_allclose(uneven.flow, even.flow, atol=0.05)


def test_prediction_needs_poses_and_times_that_advance(rooms):
    first, second, third = rooms.clips[0].frames[:3]
    predictor = Predictor(oracle(rooms))
    with pytest.raises(WhatwhereError, match="no camera pose"):
        predictor(replace(first, T_world_camera=None), second, third.T_world_camera)
    with pytest.raises(WhatwhereError, match="not after"):
        predictor(replace(first, time=1.0), replace(second, time=1.0), third.T_world_camera)


def test_each_image_is_decoded_once_and_the_error_of_copying_is_numpy_s(rooms):
    stored, loaded = rooms.clips[0].frames, []
    frames = [replace(each, load=lambda each=each: loaded.append(each.name) or each.load()) for each in stored]
    scores = evaluate(Recording([Clip("", frames)]), oracle(rooms, stride=2))
    assert loaded == [each.name for each in stored]
    steps = np.diff([each.load() / 255 for each in stored[1:]], axis=0)
    assert scores.prediction.copy_error == pytest.approx(np.square(steps).mean())
