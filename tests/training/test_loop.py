import json
import math
import shutil
import signal

import pytest
import torch
from safetensors import safe_open
from torch import nn

from whatwhere.errors import WhatwhereError
from whatwhere.training import loop
from whatwhere.training.devices import mixed_precision, seed_everything
from whatwhere.training.loop import fit


def seconds_spent(folder):
    if not (folder / "checkpoint.safetensors").exists():
        return 0
    with safe_open(folder / "checkpoint.safetensors", "pt") as file:
        return json.loads(file.metadata()["whatwhere"])["state"]["seconds"]


class Doubler:
    """Learns to double its input, from random batches. `hook(call, terms)` may replace a step's terms."""

    def __init__(self, hook=lambda call, terms: None, seed=0, channels=2):
        seed_everything(seed)
        self.network = nn.Conv2d(channels, channels, 3, padding=1).to(memory_format=torch.channels_last)
        self.optimizer = torch.optim.AdamW(self.network.parameters(), weight_decay=0, fused=True)
        self.hook, self.seen = hook, []

    def learning_rate(self, progress):
        return 0.1 * (1 - progress)

    def losses(self, progress):
        self.seen.append(progress)
        batch = torch.randn(4, 2, 4, 4)
        terms = {"error": (self.network(batch) - 2 * batch).square().mean()}
        replaced = self.hook(len(self.seen), terms)
        return terms if replaced is None else replaced

    def clip_gradients(self):
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)

    def figures(self):
        return {"calls": len(self.seen)}


@pytest.fixture
def lasting(monkeypatch):
    """Replaces the loop's clock, and makes learners whose steps take `duration(call)` seconds of it."""
    now = [0.0]
    monkeypatch.setattr(loop, "monotonic", lambda: now[0])

    def learner(duration):
        def hook(call, terms):
            now[0] += duration(call)

        return Doubler(hook)

    return learner


def run(learner, folder, steps=None, seconds=math.inf):
    return fit(learner, folder=folder, seconds=seconds, steps=steps, quiet=True)


def test_the_loop_matches_one_written_out(tmp_path):
    plain = Doubler()
    for step in range(100):
        plain.optimizer.param_groups[0]["lr"] = plain.learning_rate(step / 100)
        plain.optimizer.zero_grad()
        plain.losses(0)["error"].backward()
        plain.clip_gradients()
        plain.optimizer.step()
    learner = Doubler()
    history = run(learner, tmp_path, 100)
    assert torch.equal(learner.network.weight, plain.network.weight)
    assert history[-1].keys() == {"seconds", "step", "error", "calls"}
    assert history[-1]["error"] < history[0]["error"] / 100


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, number):
    whole = Doubler()
    expected = run(whole, tmp_path / "whole", 12)
    before = signal.signal(number, signal.default_int_handler)  # Jobs in the background start with SIGINT ignored.
    try:
        with pytest.raises(KeyboardInterrupt):
            run(Doubler(lambda call, terms: signal.raise_signal(number) if call == 5 else None), tmp_path, 12)
        assert signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, before)
    resumed = Doubler(seed=1)
    history = run(resumed, tmp_path, 12)
    assert len(resumed.seen) == 7
    assert torch.equal(resumed.network.weight, whole.network.weight)
    assert [row["error"] for row in history] == [row["error"] for row in expected]


def test_a_killed_run_loses_under_half_a_minute_and_shares_its_budget(tmp_path, lasting):
    def duration(call):
        if call == 75:  # What is on disk now is what a kill would leave.
            shutil.copytree(tmp_path / "alive", tmp_path / "killed")
        return 1

    assert seconds_spent(tmp_path / "alive") == 0
    run(lasting(duration), tmp_path / "alive", seconds=100.5)
    assert seconds_spent(tmp_path / "killed") == 60
    resumed = lasting(lambda call: 1)
    history = run(resumed, tmp_path / "killed", seconds=100.5)
    assert resumed.seen[0] == 60 / 100.5
    assert [row["step"] for row in history] == list(range(1, 101))
    finished = lasting(lambda call: 1)
    assert run(finished, tmp_path / "killed", seconds=100.5) == history
    assert not finished.seen


@pytest.mark.parametrize("budget", [10, 10.7, 11.4, 12.1])
def test_the_budget_allows_for_occasional_long_steps(tmp_path, lasting, budget):
    run(lasting(lambda call: 2 if call % 10 == 0 else 0.1), tmp_path, seconds=budget)
    assert budget - 2.01 <= seconds_spent(tmp_path) <= budget


def test_a_slow_first_step_does_not_end_training_early(tmp_path, lasting):
    run(lasting(lambda call: 20 if call == 1 else 1), tmp_path, seconds=50.5)
    assert seconds_spent(tmp_path) == 50


def test_history_averages_each_term_over_the_steps_that_had_it(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "HISTORY_ROWS", 2)
    script = [{}, {"a": 1.0}, {"a": 3.0, "b": 5.0}, {}, {"b": 7.0}, {}]
    learner = Doubler(lambda call, terms: {name: torch.tensor(value) for name, value in script[call - 1].items()})
    history = [{key: row[key] for key in row.keys() - {"seconds"}} for row in run(learner, tmp_path, 6)]
    assert history == [{"step": 3, "a": 2, "b": 5, "calls": 3}, {"step": 6, "b": 7, "calls": 6}]
    assert not learner.optimizer.state


@pytest.mark.parametrize(
    ("spoil", "culprit"),
    [(lambda loss: loss * math.nan, r"the loss \(error\)"), (lambda loss: (loss * 0).sqrt(), "the gradient")],
)
def test_non_finite_steps_are_skipped_until_they_persist(tmp_path, spoil, culprit):
    learner = Doubler(lambda call, terms: {"error": spoil(terms["error"])} if call % 2 else None)
    history = run(learner, tmp_path / "rare", 60)
    assert learner.network.weight.isfinite().all()
    assert all(math.isfinite(value) for row in history for value in row.values())
    with pytest.raises(WhatwhereError, match=f"diverged: {culprit}"):
        run(Doubler(lambda call, terms: {"error": spoil(terms["error"])}), tmp_path / "always", 60)


def test_unusable_checkpoints_are_explained_and_kept(tmp_path):
    run(Doubler(), tmp_path, 1)
    with pytest.raises(WhatwhereError, match="another network"):
        run(Doubler(channels=3), tmp_path, 2)
    (path,) = tmp_path.iterdir()
    path.write_bytes(damaged := path.read_bytes()[:-10])
    with pytest.raises(WhatwhereError, match="damaged"):
        run(Doubler(), tmp_path, 2)
    assert path.read_bytes() == damaged


def test_an_unwritable_folder_fails_before_training(tmp_path):
    (tmp_path / "file").touch()
    learner = Doubler()
    with pytest.raises(WhatwhereError, match="Cannot write"):
        run(learner, tmp_path / "file", 1)
    assert not learner.seen


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_goes_to_standard_error(tmp_path, capsys, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    fit(Doubler(), folder=tmp_path, seconds=math.inf, steps=100)
    out, err = capsys.readouterr()
    assert not out
    assert "step 100" in err
    assert ("\x1b" in err) == terminal
    assert err.count("\n") <= 21


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_mixed_precision_follows_the_hardware(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    with mixed_precision(torch.device("cpu")):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == dtype
