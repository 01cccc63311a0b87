from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.speed.journal import resumed
from benchmarks.speed.plain import EmbreeRenderer, plain_splat
from benchmarks.speed.timing import interleaved, operations
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera, unproject
from whatwhere.geometry.splat import splat
from whatwhere.geometry.viewpoints import look_at
from whatwhere.render.objects import built_in_object
from whatwhere.render.renderer import render
from whatwhere.render.scene import Light


def test_the_plain_splat_has_the_same_values_and_gradients():
    camera, generator = Camera.from_fov(9, 7, 1.2), torch.Generator().manual_seed(0)
    values, depth, shifts, weights = (
        torch.rand(shape, dtype=torch.float64, generator=generator)
        for shape in ((2, 3, 7, 9), (2, 4, 7, 9), (2, 4, 7, 9, 3), (2, 4, 7, 9))
    )
    leaves = [each.requires_grad_() for each in (values, unproject(1 + depth, camera) + shifts - 0.5, weights)]
    outcomes = []
    for draw in (splat, plain_splat):
        parts = list(vars(draw(*leaves, camera, 1.3)).values())
        outcomes.append([*parts, *torch.autograd.grad(sum(part.square().sum() for part in parts), leaves)])
    torch.testing.assert_close(*outcomes)


def test_embree_draws_the_same_picture():
    pytest.importorskip("embreex")
    (mug,), camera, light = built_in_object("mug"), Camera.from_fov(96, 80, 0.7), Light((1.0, 1.0, 2.0))
    mesh = replace(mug.mesh, normals=None, uv=mug.mesh.uv / 4)  # So enlarged that no mip level is used.
    mug = replace(mug, mesh=mesh, material=replace(mug.material, uv_scale=1.0), casts_shadow=False)
    view = look_at(np.array([0.15, 0.1, 0.15]), np.zeros(3), np.array([0.0, 0.0, 1.0]))
    ours = render([mug], camera, view, light)
    assert ours.coverage.mean() > 0.2
    assert np.abs(EmbreeRenderer(mug, camera)(view, light) - ours.colour).mean() < 1e-3


def test_sides_take_turns_and_the_first_turn_does_not_count():
    order = []
    sides = {name: lambda each, name=name: order.append(f"{name}{each}") for name in "ab"}
    assert [len(times) for times in interleaved(sides, range(5), turn=2).values()] == [3, 3]
    assert " ".join(order) == "a0 a1 b0 b1 a2 a3 b2 b3 a4 b4"


def test_a_product_counts_a_multiplication_and_an_addition_for_each_term():
    assert operations(lambda: torch.ones(2, 3) @ torch.ones(3, 5)) == 2 * 2 * 3 * 5


def test_a_failed_line_holds_up_no_other_and_is_all_that_the_next_run_measures(tmp_path):
    journal = tmp_path / "speed" / "journal.json"
    with pytest.raises(WhatwhereError, match=r"These failed: b\."):
        resumed(journal, {"a": lambda: {"seconds": 1}, "b": lambda: 1 / 0, "c": lambda: {"seconds": 3}})
    again = resumed(journal, dict.fromkeys("abc", lambda: {"seconds": 2}))
    assert [line["seconds"] for line in again.values()] == [1, 2, 3]
