"""Libraries saved by earlier releases must open and still know their objects.

Each folder under saved/ is a library with one small column, made by the release that introduced its format version.
Add a folder for a new version; never remake an old one.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from whatwhere import Camera, Library
from whatwhere.geometry.viewpoints import look_at, turn_between
from whatwhere.render.objects import built_in_object
from whatwhere.render.renderer import render
from whatwhere.training.model_folder import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("networks_changed", [False, True])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_saved_library_still_names_and_poses_its_object(version, networks_changed, tmp_path):
    folder = shutil.copytree(SAVED / f"format-{version}", tmp_path / "library")
    if networks_changed:
        path = folder / "house" / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"shared_networks": "other"}))
    camera, T = Camera.from_fov(48, 48, 0.7), look_at(np.array([0.2, -0.25, 0.15]), np.zeros(3))
    belief = Library(folder).recognize(render(built_in_object("house"), camera, T).colour.clip(0, 1), camera)
    assert belief.name == "house"
    assert np.degrees(turn_between(belief.T_object_camera, T)) < 5
