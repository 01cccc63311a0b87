"""`train` in two processes. This file is also their script."""

import os
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pytest
import torch

from whatwhere import Recording, Segmenter, WhatwhereError, train
from whatwhere.commands.main import main
from whatwhere.discovery.fast.learner import FastLearner
from whatwhere.discovery.fast.lessons import LessonShelf
from whatwhere.discovery.fast.recipe import FastRecipe
from whatwhere.discovery.paper import learner as paper
from whatwhere.discovery.paper.learner import PaperLearner

FAST = FastRecipe(channels=(16, 16, 24, 32), batch=2, searches_per_step=3.0, most_passes=3.0, predict_every=2)
PAPER = ["--recipe", "paper", "--width", "0.05", "--batch", "2", "--steps", "4", "--no-check"]
STEPS = 6

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def discs():
    """Two discs that cross a still camera's view."""
    ground = cv2.resize(np.random.default_rng(0).integers(110, 190, (12, 16, 3), np.uint8), (64, 48))
    images = np.repeat(ground[None], 40, axis=0)
    for time, image in enumerate(images):
        for lane, colour in enumerate([(20, 30, 60), (250, 250, 90)]):
            cv2.circle(image, (6 + (20 * lane + 3 * time) % 52, 12 + 24 * lane), 6, colour, cv2.FILLED)
    return Recording.from_arrays(images)


@contextmanager
def watched(learner_type, stop=lambda progress: None):
    """Records each step's weights, the triplets drawn, and the lessons added with the step at which they were."""
    seen = {"weights": [], "triplets": [], "lessons": []}
    losses, add, sample = learner_type.losses, LessonShelf.add, paper.sample_triplets

    def watched_losses(self, progress):
        stop(progress)
        floats = [each.flatten() for each in self.network.state_dict().values() if each.is_floating_point()]
        seen["weights"].append(torch.cat(floats).cpu())
        return losses(self, progress)

    def watched_add(self, lessons):
        seen["lessons"] += [(len(seen["weights"]), lesson.image.tobytes()) for lesson in lessons]
        add(self, lessons)

    def watched_sample(*arguments):
        seen["triplets"].append((triplets := sample(*arguments)).images.numpy(force=True).tobytes())
        return triplets

    with (
        patch.object(learner_type, "losses", watched_losses),
        patch.object(LessonShelf, "add", watched_add),
        patch.object(paper, "sample_triplets", watched_sample),
    ):
        yield seen


def interrupt_early(progress):
    if progress > 0:
        raise KeyboardInterrupt


def train_fast(folder, out, **options):
    return train(folder / "rooms", out, recipe=FAST, steps=STEPS, check=False, quiet=True, **options)


def as_a_rank(folder):
    found, rank = {}, int(os.environ["RANK"])
    last = rank == int(os.environ["WORLD_SIZE"]) - 1
    with watched(FastLearner) as found["fast"]:
        result = train_fast(folder, folder / f"disk-{rank}")
    found["result"] = (result.history, result.health, result.segmenter.device.type)
    with watched(FastLearner) as found["still"]:
        train(discs(), folder / "shared", recipe=FAST, still_camera=True, steps=3, quiet=True)
    try:
        train_fast(folder, folder / "refused", seed=rank)
    except WhatwhereError as error:
        found["refusal"] = str(error)
    found["status"] = main(["train", str(folder / ("missing" if last else "rooms")), "--out", str(folder / "refused")])

    def stop(progress):
        if progress == 0.5:
            torch.save(found, folder / f"{rank}.pt")
            if last:
                signal.raise_signal(signal.SIGKILL)

    with watched(PaperLearner, stop) as found["paper"]:
        sys.exit(main(["train", str(folder / "rooms"), "--out", str(folder / "killed"), *PAPER]))


def launched(launch, folder, count, **variables):
    """What the ranks found and how they ended. Their first training resumes one that a single process began."""
    from whatwhere.sim.settings import RoomSettings
    from whatwhere.sim.simulate import simulate

    simulate("rooms", folder / "rooms", clips=3, seed=5, settings=RoomSettings(width=64, height=48), quiet=True)
    with watched(FastLearner, interrupt_early), suppress(KeyboardInterrupt):
        train_fast(folder, folder / "disk-0")
    endings = launch(count, __file__, folder, **variables)
    assert all((folder / f"{rank}.pt").exists() for rank in range(count)), endings
    return [torch.load(folder / f"{rank}.pt", weights_only=False) for rank in range(count)], endings


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def two(launch, folder):
    return launched(launch, folder, 2, CUDA_VISIBLE_DEVICES="")


@pytest.mark.parametrize("recipe", ["fast", "still", "paper"])
def test_weights_change_and_stay_identical(two, recipe):
    first, second = (each[recipe]["weights"] for each in two[0])
    assert not torch.equal(first[0], first[-1])
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_ranks_search_other_frames_at_the_same_steps(two):
    (steps, images), (other_steps, other_images) = (zip(*each["fast"]["lessons"], strict=True) for each in two[0])
    assert steps == other_steps
    assert len(set(steps)) > 1
    assert not set(images) & set(other_images)


@pytest.mark.parametrize(("recipe", "drawn"), [("still", "lessons"), ("paper", "triplets")])
def test_ranks_draw_other_batches(two, recipe, drawn):
    first, second = (each[recipe][drawn] for each in two[0])
    assert len(first) == len(second)
    assert first != second


def test_two_ranks_finish_one_process_s_run_and_leave_only_the_leader_s_model(two, folder):
    first, second = two[0]
    assert first["result"] == second["result"]
    assert len(first["fast"]["weights"]) == STEPS - 1
    history = first["result"][0]
    searched = history[0]["frames searched"] + len(first["fast"]["lessons"]) + len(second["fast"]["lessons"])
    assert history[-1]["frames searched"] >= searched > history[0]["frames searched"]
    for name in ("disk-0", "shared"):
        assert {path.name for path in (folder / name).iterdir()} == {"config.json", "model.safetensors"}
    assert not list((folder / "disk-1").iterdir())


def test_a_mistake_on_one_rank_is_told_once_and_nothing_is_written(two, folder):
    found, ((_, said), (_, silence)) = two
    assert all("another seed than rank 0" in each["refusal"] for each in found)
    assert found[0]["status"] == 1
    assert said.count("missing does not exist") == 1
    assert "whatwhere:" not in silence
    assert "Training" not in silence
    assert not (folder / "refused").exists()


def test_a_killed_rank_ends_the_other_and_the_run_resumes_with_fewer(two, folder):
    (status, said), (killed, _) = two[1]
    assert (status, killed) == (1, -signal.SIGKILL)
    assert "whatwhere: Another rank has ended" in said
    assert "Traceback" not in said
    recipe = paper.PaperRecipe(width=0.05, batch=2)
    with watched(PaperLearner) as seen:
        train(folder / "rooms", folder / "killed", recipe=recipe, steps=4, check=False, quiet=True)
    assert len(seen["weights"]) == 2


def test_a_folder_with_only_another_rank_s_lessons_points_to_the_leader(tmp_path):
    (tmp_path / "checkpoint/rank-1").mkdir(parents=True)
    (tmp_path / "checkpoint/rank-1/run.json").write_text("{}")
    with pytest.raises(WhatwhereError, match="on another machine"):
        train_fast(tmp_path, tmp_path)


@needs_cuda
@pytest.mark.parametrize("count", [1, 2])
def test_ranks_train_on_cuda(launch, tmp_path, count):
    found, _ = launched(launch, tmp_path, count)
    assert found[0]["result"][2] == "cuda"
    for recipe in ("fast", "still", "paper"):
        weights = found[0][recipe]["weights"]
        assert not torch.equal(weights[0], weights[-1])
        torch.testing.assert_close(found[-1][recipe]["weights"], weights, rtol=0, atol=1e-6)
    images = [{image for _, image in each["fast"]["lessons"]} for each in found]
    assert len(set().union(*images)) == sum(map(len, images))


@needs_cuda
def test_a_still_camera_s_objects_are_learned_on_cuda(tmp_path):
    recording = discs()
    result = train(recording, tmp_path, still_camera=True, steps=150, quiet=True)
    image = recording.clips[0].frames[7].load()
    on_disc = (image[..., 0] == 20) | (image[..., 0] == 250)
    assert result.segmenter.device.type == "cuda"
    for segmenter in (result.segmenter, Segmenter.load(tmp_path, device="cpu")):
        called = segmenter(image).masks > 0
        assert (called & on_disc).sum() / (called | on_disc).sum() > 0.6


if __name__ == "__main__":
    as_a_rank(Path(sys.argv[1]))
