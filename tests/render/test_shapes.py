import numpy as np
import pytest
import trimesh

from whatwhere.errors import WhatwhereError
from whatwhere.render.shapes import SHAPES, shape


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_is_centred_with_a_longest_side_of_one(name):
    vertices = shape(name).vertices
    np.testing.assert_allclose(vertices.min(0), -vertices.max(0), atol=1e-12)
    assert np.ptp(vertices, axis=0).max() == pytest.approx(1)


def test_five_of_the_eleven_shapes_are_concave():
    meshes = {name: trimesh.Trimesh(shape(name).vertices, shape(name).faces) for name in SHAPES}
    fullness = {name: abs(mesh.volume) / mesh.convex_hull.volume for name, mesh in meshes.items()}
    assert {name for name in SHAPES if fullness[name] < 0.9} == {"torus", "ell", "arch", "table", "cup"}
    assert sum(value == pytest.approx(1) for value in fullness.values()) == 6


def test_an_unknown_shape_is_told_the_known_ones():
    with pytest.raises(WhatwhereError, match="torus"):
        shape("teapot")
