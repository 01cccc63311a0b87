from itertools import combinations

import numpy as np
import pytest
import tyro

from whatwhere.commands.simulate import Simulate
from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at, sphere_directions
from whatwhere.render.objects import LABEL_SIDE, OBJECTS, TWINS, built_in_object
from whatwhere.render.renderer import render
from whatwhere.render.scene import bounds


def pictures(name, directions):
    poses = look_at(0.3 * np.array(directions), np.zeros(3))
    return np.array([render(built_in_object(name), Camera.from_fov(24, 24, 0.6), T).colour for T in poses])


@pytest.mark.parametrize("name", OBJECTS)
def test_an_object_is_centred_and_of_household_size(name):
    low, high = bounds(built_in_object(name))
    np.testing.assert_allclose(low, -high, atol=1e-12)
    assert 0.079 < (high - low).max() < 0.15


def test_only_the_twins_can_be_confused_and_only_away_from_their_label():
    directions = sphere_directions(24)
    seen = {name: pictures(name, directions) for name in OBJECTS}
    for a, b in combinations(OBJECTS, 2):
        alike = np.abs(seen[a] - seen[b]).mean(axis=(1, 2, 3)) < 1e-4
        if (a, b) == TWINS:
            assert alike.mean() > 0.5
            assert not alike[directions @ LABEL_SIDE > 0.5].any()
        else:
            assert not alike.any()


def test_a_wrong_name_lists_the_right_ones_as_the_help_does(capsys):
    with pytest.raises(WhatwhereError, match="tea-box, coffee-box"):
        built_in_object("teapot")
    with pytest.raises(SystemExit):
        tyro.cli(Simulate, args=["--help"])
    printed = capsys.readouterr().out
    assert all(name in printed for name in OBJECTS)
