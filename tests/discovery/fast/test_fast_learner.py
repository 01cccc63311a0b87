from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch

from whatwhere.discovery.fast.learner import FastLearner
from whatwhere.discovery.fast.lessons import Stack
from whatwhere.discovery.fast.network import FastNetwork
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.fast.searchers import FRAMES_A_JOB
from whatwhere.discovery.model import SHIPPED_MODEL, load_model
from whatwhere.discovery.survey import survey
from whatwhere.discovery.train import train
from whatwhere.recordings.recording import Clip, Recording
from whatwhere.sim.rooms import room_clip
from whatwhere.sim.settings import RoomSettings
from whatwhere.sim.simulate import simulate

SMALL = FastRecipe(channels=(16, 24, 32, 32), batch=4, most_passes=0.0, few_frames=1, predict_every=20)


def rooms(settings, count):
    clips = [room_clip(settings, 5, index) for index in range(count)]
    return Recording([Clip(str(n), frames) for n, (frames, _) in enumerate(clips)]), [truths for _, truths in clips]


def test_it_learns_the_objects_and_depth_of_a_few_clips(tmp_path):
    recording, truths = rooms(RoomSettings(width=96, height=64, object_distance=(2.0, 4.0)), 3)
    segmenter = train(recording, tmp_path, recipe=SMALL, steps=150, quiet=True).segmenter
    found = [segmenter(clip.frames[3].load()) for clip in recording.clips]
    on_object, called = np.array([t[3].instances > 0 for t in truths]), np.array([f.masks > 0 for f in found])
    assert (on_object & called).sum() / (on_object | called).sum() > 0.4
    assert np.median([np.abs(f.depth / t[3].depth - 1) for f, t in zip(found, truths, strict=True)]) < 0.2


@pytest.mark.skipif(torch.cuda.is_available(), reason="only a CPU is reproducible")
def test_the_same_seed_and_steps_give_the_same_weights(tmp_path):
    recording, _ = rooms(RoomSettings(width=64, height=48), 2)
    recipe = replace(SMALL, searches_per_step=3.0, most_passes=3.0, predict_every=2)
    for name in "ab":
        train(recording, tmp_path / name, recipe=recipe, steps=5, quiet=True)
    assert (tmp_path / "a/model.safetensors").read_bytes() == (tmp_path / "b/model.safetensors").read_bytes()


def test_another_process_makes_the_lessons_that_this_one_would(tmp_path, set_threads):
    set_threads(1)  # As in the worker. On some processors, convolutions round by how they are split among threads.
    config, network = load_model(SHIPPED_MODEL)
    simulate("rooms", tmp_path / "rooms", clips=1, seed=5, settings=RoomSettings(width=64, height=48), quiet=True)
    found = replace(survey(Recording.open(tmp_path / "rooms"), config.recipe.pixels), scale=config.scale)
    where = {"folder": tmp_path, "seed": 0, "device": torch.device("cpu"), "processes": 1}
    with closing(FastLearner(network, found, config.recipe, **where)) as learner:
        expected = learner.teacher.teach(0, FRAMES_A_JOB, network)
        learner.searchers.order(0, FRAMES_A_JOB, network)
        lessons = learner.searchers.collect(at_least=FRAMES_A_JOB)
    assert any(len(lesson.pairs) for lesson in lessons)  # Only guided searches find pairs.
    torch.testing.assert_close(list(Stack.of(lessons)), list(Stack.of(expected)), equal_nan=True)


def test_a_recording_in_memory_is_searched_in_this_process(tmp_path):
    found = survey(rooms(RoomSettings(width=64, height=48), 1)[0], SMALL.pixels)
    where = {"folder": tmp_path, "seed": 0, "device": torch.device("cpu"), "processes": 1}
    learner = FastLearner(FastNetwork(SMALL, found.scale), found, SMALL, **where)
    assert learner.searchers is None
    assert "mask" in learner.losses(0.0)


def test_each_term_reaches_the_weights_that_it_should(tmp_path):
    config, network = load_model(SHIPPED_MODEL)
    found = survey(rooms(RoomSettings(), 2)[0], config.recipe.pixels)
    learner = FastLearner(network, found, FastRecipe(), folder=tmp_path, seed=0, device=torch.device("cpu"))
    parts = {"unet": network.unet, "code": network.reader.code, "yaw": network.reader.yaw, "imag": network.imagination}
    reached = {}
    for name, term in learner.losses(0.5).items():
        network.zero_grad()
        term.backward(retain_graph=True)
        reached[name] = {
            k for k, m in parts.items() if any(p.grad is not None and p.grad.any() for p in m.parameters())
        }
    assert reached == {
        "mask": {"unet"},
        "votes": {"unet"},
        "searched depth": {"unet"},
        "match": {"code"},
        "shape": {"code"},
        "turn": {"yaw"},
        "image": set(parts),
        "depth": set(parts),
        "location": {"code"},
        "yaw": {"code", "yaw"},
    }


@pytest.mark.parametrize("size", [(16, 16), (48, 112)])
def test_inference_gives_the_answers_of_training_within_bfloat16_s_precision(size):
    torch.manual_seed(0)
    network, images = FastNetwork(SMALL, 2.0), torch.rand(2, 3, *size)
    camera = room_clip(RoomSettings(height=size[0], width=size[1], frames=1), 0, 0)[0][0].camera
    network.maps(images, camera)
    before = network.eval().maps(images, camera)
    network.for_inference()
    torch.testing.assert_close(vars(network.maps(images, camera)), vars(before), atol=0.05, rtol=0)


def test_only_a_model_that_learned_shapes_has_its_codes_balanced():
    portraits = torch.randint(256, (3, 24, 24, 4), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    for network, colour_gain in ((load_model(SHIPPED_MODEL)[1], 1.0), (FastNetwork(SMALL, 2.0), 0.5)):
        before, _ = network.eval().reader(portraits, torch.zeros(3))
        network.for_inference()
        after, _ = network.reader(portraits, torch.zeros(3))
        torch.testing.assert_close(after, before * torch.tensor([1] * 7 + [colour_gain] * 9), atol=1e-3, rtol=1e-3)
