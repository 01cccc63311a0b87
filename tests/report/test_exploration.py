import html
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.explorations import AWKWARD_NAMES, NO_POINTS, awkwardly_named, bare, in_another_world, true_exploration
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.observation import Observation
from whatwhere.report.exploration import exploration_overview, exploration_sections, write_exploration_report
from whatwhere.report.exploration_shapes import Stage, edges_in_image
from whatwhere.report.words import label
from whatwhere.workspace.scene_map import MappedObject

pytestmark = pytest.mark.filterwarnings("error")


def cube_at(position):
    T_world_box = np.eye(4)
    T_world_box[:3, 3] = position
    return MappedObject(1, "cube", 1.0, {}, T_world_box, np.full(3, 2.0), None, np.eye(6), 1, None, NO_POINTS)


def test_a_box_is_projected_and_cut_where_it_passes_the_camera():
    view = Observation(np.zeros((80, 100, 3), np.uint8), Camera(100, 80, 40, 40, 50, 40), np.eye(4))
    edges, facing = edges_in_image(cube_at((0, 0, 5)), view)
    assert set(map(tuple, edges[facing].reshape(-1, 2))) == {(40, 30), (40, 50), (60, 30), (60, 50)}
    assert (len(edges), facing.sum()) == (12, 4)
    edges, _ = edges_in_image(cube_at((3, 0, 0)), view)
    assert len(edges) == 8
    assert edges[..., 0].min() == 50 + 40 * 2
    assert not len(edges_in_image(cube_at((0, 0, -5)), view)[0])


def test_above_is_the_side_of_the_support_or_else_the_cameras_up():
    steps = in_another_world(true_exploration()).steps
    stage, normal = Stage.of(steps), steps[-1].map.support.normal
    assert np.abs(stage.points(steps[-1].map.cloud.points)[:, 2]).max() < 0.01
    assert np.allclose(stage.directions(normal), (0, 0, 1))
    assert np.linalg.det(stage.T_world_stage) == pytest.approx(1)
    assert stage.points(steps[0].observation.T_world_camera[:3, 3])[1] < -0.3
    without = Stage.of([replace(step, map=replace(step.map, support=None)) for step in steps])
    assert without.directions(normal)[2] > 0.95


def test_the_overview_is_the_same_in_any_frame_and_unit():
    plain = exploration_overview(true_exploration())
    other = exploration_overview(in_another_world(true_exploration()))
    assert plain.shape[1] > 2 * plain.shape[0]
    assert (np.abs(plain.astype(int) - other) > 40).any(axis=-1).mean() < 0.003  # The ruler's text differs.


def test_names_stay_text_and_distinct_from_unknown(tmp_path):
    write_exploration_report(tmp_path / "report.html", awkwardly_named(), source="<i>a\udcff</i>")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search("<[bi]>", page)
    names = [html.unescape(name) for name in re.findall(r"<td>#\d</td><td>(.*?)</td>", page)]
    assert names == [AWKWARD_NAMES[0], "“unknown”", "null", "茶碗 \\udc80\\n{1+1} *é*", "unknown"]
    assert "<i>a\\udcff</i>" in html.unescape(page)


def test_copies_are_told_apart_by_their_ids():
    one, two, long = cube_at((0, 0, 0)), replace(cube_at((3, 0, 0)), id=2), replace(cube_at((6, 0, 0)), name="x" * 99)
    assert [label(each, [one, two, long]) for each in (one, two, long)] == ["cube #1", "cube #2", "x" * 21 + "…"]


def test_the_inventory_is_in_the_users_unit():
    step = true_exploration().steps[0]
    cube = replace(cube_at((120.4, -0.01, 3000)), size=np.array([100.0, 50, 80]), covariance=np.eye(6) * 6.25)
    exploration = replace(true_exploration(), steps=(replace(step, map=replace(step.map, objects=(cube,))),))
    figure, inventory = exploration_sections(exploration)
    assert figure.figure is not None
    (record,) = inventory.records
    assert (record["Position"], record["Uncertainty"], record["Confidence"]) == ("120, 0, 3000", "±2.5", "100.0%")


@pytest.mark.parametrize(("looks", "heading"), [(1, "Looks"), (400, "12 of the 400 looks")])
def test_a_still_camera_that_found_nothing_has_a_short_report(tmp_path, looks, heading):
    write_exploration_report(tmp_path / "report.html", bare(true_exploration(), looks), source="table")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "No object was found." in page
    assert f"<h2>{heading}</h2>" in page
    assert page.count("<img") == 2
