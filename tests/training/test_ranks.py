"""The loop in several processes, against one process that sees their joint batch. This file is also their script."""

import math
import os
import signal
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from whatwhere.errors import WhatwhereError
from whatwhere.training import devices, loop
from whatwhere.training.devices import best_device, spare_cores
from whatwhere.training.ranks import ALONE, joined

STEPS, KILLED_AT = 8, 4
SPOILED = 5  # The step at which the last rank's loss is NaN.


class Parts:
    """Learns from the given parts of a joint batch. Only part 1 reaches `rare`, on odd steps, and none `unused`."""

    def __init__(self, parts, seed=0, device="cpu", hook=lambda step: None):
        torch.manual_seed(seed)
        layers = {name: nn.Conv2d(2, 2, 3, padding=1) for name in ("usual", "rare", "unused")}
        self.network = nn.ModuleDict(layers | {"norm": nn.BatchNorm2d(2, affine=False)})
        self.network.to(device, memory_format=torch.channels_last)
        self.optimizer = torch.optim.AdamW(self.network.parameters(), fused=True)
        self.parts, self.device, self.hook = parts, device, hook
        self.progress, self.draws, self.weights, self.gradients = [], [], [], []

    def learning_rate(self, progress):
        return 0.1 * (1 - progress)

    def losses(self, progress):
        self.hook(step := round(progress * STEPS))
        self.progress.append(progress)
        self.draws.append(float(torch.rand((), device=self.device)))
        self.weights.append({name: value.to("cpu", copy=True) for name, value in self.network.state_dict().items()})
        whole = torch.randn(2, 4, 2, 4, 4, generator=torch.Generator().manual_seed(step)).to(self.device)
        batch = whole[self.parts].flatten(0, 1)
        self.network.norm(batch)
        terms = {"usual": (self.network.usual(batch) - 2 * batch).square().mean()}
        if 1 in self.parts and step % 2:
            terms["rare"] = self.network.rare(whole[1]).square().mean() / len(self.parts)
        return {"usual": terms["usual"] * math.nan} if 1 in self.parts and step == SPOILED else terms

    def clip_gradients(self):
        named = self.network.named_parameters()
        self.gradients.append({name: each.grad.to("cpu", copy=True) for name, each in named if each.grad is not None})

    def figures(self):
        return {"part": self.parts[0]}


def run(learner, folder, ranks=ALONE, steps=STEPS, seconds=math.inf):
    history = loop.fit(learner, folder=folder, seconds=seconds, steps=steps, quiet=True, ranks=ranks)
    return {name: getattr(learner, name) for name in ("progress", "draws", "weights", "gradients")} | {"rows": history}


def as_a_rank(folder):
    torch.backends.cudnn.allow_tf32 = False
    signal.signal(signal.SIGINT, signal.default_int_handler)
    found, rank = {}, int(os.environ["RANK"])
    last = rank == int(os.environ["WORLD_SIZE"]) - 1

    def attempt(name, hook=lambda step: None, **budget):
        try:
            with joined() as ranks:
                found["backend"] = torch.distributed.get_backend(ranks.tensors)
                learner = Parts([0, 1][rank :: ranks.count], rank, best_device(), hook)
                return run(learner, folder / name / str(rank), ranks, **budget)
        except (WhatwhereError, ZeroDivisionError, KeyboardInterrupt) as error:
            return f"{type(error).__name__}: {error}"

    def mistake(step):
        if last and step == 2:
            raise WhatwhereError("Cannot read a frame.")

    found["whole"] = attempt("whole")
    found["timed"] = attempt("timed", steps=None, seconds=0.3 + 100 * rank)
    found["mistake"] = attempt("mistake", mistake)
    found["defect"] = attempt("defect", lambda step: last and 1 / 0)
    found["interrupted"] = attempt("resumed", lambda step: last and step == 2 and signal.raise_signal(signal.SIGINT))
    found["resumed"] = attempt("resumed")
    torch.save(found, folder / f"{rank}.pt")
    loop.CHECKPOINT_SECONDS = 0
    sys.exit(attempt("killed", lambda step: rank == 0 and step == KILLED_AT and signal.raise_signal(signal.SIGKILL)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def endings(launch, folder):
    return launch(2, __file__, folder, CUDA_VISIBLE_DEVICES="")


@pytest.fixture(scope="module")
def found(endings, folder):
    assert (folder / "1.pt").exists(), endings
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return run(Parts([0, 1]), tmp_path_factory.mktemp("alone"))


def test_gradients_are_those_of_one_process_on_the_joint_batch(found, alone):
    assert len(alone["gradients"]) == STEPS - 1
    for each in found:
        torch.testing.assert_close(each["whole"]["gradients"], alone["gradients"])


def test_weights_and_running_statistics_stay_identical(found, alone):
    first, second = (each["whole"]["weights"] for each in found)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    for name in ("usual.weight", "rare.weight", "unused.weight", "norm.running_mean"):
        torch.testing.assert_close(first[-1][name], alone["weights"][-1][name])


def test_the_history_is_that_of_the_joint_batch(found, alone):
    rows = found[0]["whole"]["rows"]
    assert rows == found[1]["whole"]["rows"]
    assert [row.get("usual", 0) for row in rows] == pytest.approx(
        [row.get("usual", 0) for row in alone["rows"]], rel=1e-4
    )
    assert {row["part"] for row in rows} == {0.5}


def test_the_leader_s_clock_rules_and_only_the_leader_writes(found, folder):
    assert found[0]["timed"]["progress"] == found[1]["timed"]["progress"]
    assert [path.name for path in (folder / "timed").iterdir()] == ["0"]


def test_no_random_number_is_drawn_twice(found):
    for name in ("whole", "resumed"):
        draws = [draw for each in found for draw in each[name]["draws"]]
        assert len(set(draws)) == len(draws)
    assert not set(found[1]["resumed"]["draws"]) & set(found[1]["whole"]["draws"][:3])


def test_one_rank_s_failure_reaches_the_other(found):
    assert found[0]["mistake"] == found[1]["mistake"]
    assert found[0]["mistake"].startswith("SharedError: Rank 1 on ")
    assert found[0]["mistake"].endswith(": Cannot read a frame.")
    assert found[0]["defect"].endswith("ZeroDivisionError('division by zero')")
    assert found[1]["defect"].startswith("ZeroDivisionError")


def test_one_rank_s_interrupt_stops_both_and_they_resume_without_a_shared_disk(found):
    for each in found:
        assert each["interrupted"].startswith("KeyboardInterrupt")
        torch.testing.assert_close(each["resumed"]["weights"], each["whole"]["weights"][3:], rtol=0, atol=0)


def test_killing_the_leader_loses_no_checkpoint(endings, folder, alone):
    (killed, _), (status, message) = endings
    assert (killed, status) == (-signal.SIGKILL, 1)
    assert "Another rank has ended" in message
    resumed = run(Parts([0, 1], seed=1), folder / "killed" / "0")
    torch.testing.assert_close(resumed["gradients"], alone["gradients"][KILLED_AT:])


@pytest.mark.parametrize(("cores", "ranks", "spare"), [(16, 1, 14), (16, 2, 6), (128, 8, 14), (2, 4, 1)])
def test_a_machine_s_ranks_share_its_spare_cores(monkeypatch, cores, ranks, spare):
    monkeypatch.setattr(devices, "usable_cores", lambda: cores)
    assert spare_cores(ranks) == spare


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("count", [1, 2])
def test_gradients_on_cuda_are_those_of_the_joint_batch(launch, tmp_path, alone, count):
    endings = launch(count, __file__, tmp_path)
    assert (tmp_path / "0.pt").exists(), endings
    found = torch.load(tmp_path / "0.pt")
    assert found["backend"] == ("nccl" if count <= torch.cuda.device_count() else "gloo")
    torch.testing.assert_close(found["whole"]["gradients"], alone["gradients"], rtol=1e-3, atol=1e-4)


if __name__ == "__main__":
    as_a_rank(Path(sys.argv[1]))
