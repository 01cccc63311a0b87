import numpy as np
import pytest

from whatwhere.errors import WhatwhereError
from whatwhere.recognition.capture.mesh import lesson_from_mesh
from whatwhere.render.scene import Instance, Mesh
from whatwhere.render.shapes import rectangle, shape


def test_a_box_of_mixed_winding_faces_outward_and_hides_what_is_inside():
    box = shape("box")  # 1 x 0.7 x 0.75
    faces = box.faces.copy()
    faces[::2] = faces[::2, ::-1]
    inner = Mesh(box.vertices * 0.5 + 3, box.faces)
    lesson = lesson_from_mesh([Instance(Mesh(box.vertices + 3, faces)), Instance(inner)])
    assert np.linalg.norm(lesson.areas, axis=1).sum() == pytest.approx(2 * (0.7 + 0.75 + 0.7 * 0.75), rel=0.02)
    # By the divergence theorem, outward areas give the volume.
    assert ((lesson.points - 3) * lesson.areas).sum() / 3 == pytest.approx(0.7 * 0.75, rel=0.02)
    np.testing.assert_allclose(lesson.centre, 3, atol=1e-3)


def test_an_open_surface_has_two_sides():
    areas = lesson_from_mesh([Instance(rectangle((0, 0, 0), (0.2, 0, 0), (0, 0.1, 0)))]).areas[:, 2]
    assert (areas[areas > 0].sum(), areas[areas < 0].sum()) == pytest.approx((0.02, -0.02), rel=0.02)


def test_triangles_without_area_are_refused():
    with pytest.raises(WhatwhereError, match="no area"):
        lesson_from_mesh([Instance(Mesh(np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0]]), np.array([[0, 1, 2]])))])
