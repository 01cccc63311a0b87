import json

import numpy as np
import pytest

from whatwhere.commands.explore import NOT_FOUND
from whatwhere.commands.main import main
from whatwhere.recordings.recording import Frame
from whatwhere.recordings.writer import write_clip
from whatwhere.render.objects import built_in_object
from whatwhere.sim.table import aimed
from whatwhere.sim.workspace import TableWorld
from whatwhere.workspace.map_file import read_exploration


def explore(*arguments):
    return main(["explore", *map(str, arguments)])


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("table") / "my clip", TableWorld([built_in_object("mug")], 100)
    views = [world.T_world_table @ aimed(np.zeros(3), 0.75, 0.4 * n, 0.85, np.zeros(3)) for n in range(8)]
    write_clip(folder, [Frame(str(n), world.render(T).image.copy, world.camera, T) for n, T in enumerate(views)])
    return folder, world.centres[0]


def test_a_recording_gives_a_map_that_is_never_replaced_unasked(recorded, built_in_library, tmp_path, capsys):
    arguments = (recorded[0], "--library", built_in_library.folder, "--out", tmp_path, "--looks", 4)
    assert explore(*arguments, "--json") == 0
    (found,) = json.loads(capsys.readouterr().out)["objects"]
    assert found["name"] == "mug"
    assert found["position"] == pytest.approx(recorded[1], abs=0.01)
    assert len(read_exploration(tmp_path).steps) == 4
    assert "mug" in (tmp_path / "report.html").read_text()
    assert explore(*arguments) == 1
    assert explore(*arguments, "--overwrite", "--find", "tea-box") == NOT_FOUND
    assert read_exploration(tmp_path).status == "not-here"


def test_a_simulated_table_is_searched(built_in_library, tmp_path):
    assert explore("mug", "ball", "--library", built_in_library.folder, "--out", tmp_path, "--find", "mug") == 0
    assert read_exploration(tmp_path).map.named("mug")


def test_it_says_when_the_looks_ran_out(tmp_path, capsys):
    assert explore("mug", "--out", tmp_path, "--looks", 1) == 0
    assert "still exploring after 1 look. Give more --looks" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--learn",), "--library"),
        (("teapot",), "not a built-in object"),
        (("--looks", 0), "--looks"),
        (("--learn", "--find", "mug"), "not both"),
        (("--library", "nowhere"), "does not exist"),
    ],
)
def test_mistakes_write_nothing(arguments, words, tmp_path, capsys):
    assert explore(*arguments, "--out", tmp_path / "map") == 1
    assert words in capsys.readouterr().err
    assert not (tmp_path / "map").exists()
