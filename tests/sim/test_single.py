import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from whatwhere.commands.main import main
from whatwhere.errors import WhatwhereError
from whatwhere.recordings.recording import Recording
from whatwhere.render.objects import built_in_object
from whatwhere.render.renderer import render
from whatwhere.render.scene import Instance, Material, Mesh
from whatwhere.render.shapes import shape
from whatwhere.sim.single import YCB14, YCB77, SingleObjectWorld

CENTRE, DIAGONAL = np.array([3.0, -2.0, 1.0]), 0.1 * np.sqrt(3)
BALL = (Instance(Mesh(0.1 * shape("sphere").vertices + CENTRE, shape("sphere").faces), material=Material((0.5,) * 3)),)


def starts(settings, count=200):
    """Each episode's true `T_object_camera`, the object's centre in the camera's frame, and the world."""
    worlds = [SingleObjectWorld(BALL, settings, seed) for seed in range(count)]
    poses = np.array([world.T_object_camera for world in worlds])
    return poses, (np.linalg.inv(poses) @ (*CENTRE, 1))[:, :3], worlds


def test_ycb14_views_are_level_centred_and_clean():
    poses, centres, worlds = starts(YCB14)
    np.testing.assert_allclose(centres[:, :2], 0, atol=1e-9)
    np.testing.assert_allclose([centres[:, 2].min(), centres[:, 2].max()], [DIAGONAL / 2 + 0.05, 0.5], atol=0.01)
    np.testing.assert_allclose(poses[:, 2, 0], 0, atol=1e-9)
    assert (poses[:, 2, 1] < 0).all()
    assert np.abs(poses[:, :3, 2].mean(axis=0)).max() < 0.15
    seen = worlds[0].look()
    assert seen.mask is None
    assert seen.camera.fx == pytest.approx(82.08, abs=0.01)
    assert (seen.image.shape, seen.image[0, 0, 0], seen.image[32, 32, 0]) == ((64, 64, 3), 0, 128)
    np.testing.assert_array_equal(seen.T_world_camera, worlds[0].T_world_camera)


def test_ycb77_views_are_rolled_off_centre_and_noisy():
    poses, centres, worlds = starts(YCB77)
    distances = np.linalg.norm(centres, axis=1) / DIAGONAL
    np.testing.assert_allclose([distances.min(), distances.max()], [1.5, 3], atol=0.04)
    offsets = np.abs(164.15 * centres[:, :2] / centres[:, 2:]).max(axis=0)
    assert ((offsets > 12) & (offsets < 12.81)).all()
    assert np.abs(poses[:, :3, :3].mean(axis=0)).max() < 0.15
    world = worlds[0]
    seen = [world.look() for _ in range(60)]
    errors = np.linalg.inv(world.T_world_camera) @ [look.T_world_camera for look in seen]
    assert errors[:, :3, 3].std() == pytest.approx(0.002, rel=0.2)
    assert Rotation.from_matrix(errors[:, :3, :3]).as_rotvec(degrees=True).std() == pytest.approx(0.5, rel=0.2)
    assert np.std([look.image[60:68, 60:68] / 255 for look in seen], axis=0).mean() == pytest.approx(0.02, rel=0.1)


def test_reported_poses_say_nothing_of_the_objects():
    poses, _, worlds = starts(YCB14)
    reported = np.array([world.T_world_camera[:3, :3].ravel() for world in worlds])
    assert np.abs(reported.T @ poses[:, :3, :3].reshape(-1, 9) / len(poses)).max() < 0.1  # A third, if they agreed.


def test_the_truth_explains_the_image_after_a_move_that_is_cut_short():
    parts = built_in_object("house")
    world = SingleObjectWorld(parts, YCB14, 3)
    asked = world.random_view()
    assert world.reachable(asked)
    asked[:3, 3] -= asked[:3, 2]
    assert not world.reachable(asked)
    world.move_to(asked)
    assert np.linalg.norm(world.T_object_camera[:3, 3]) == pytest.approx(0.5)
    np.testing.assert_array_equal(world.T_world_camera[:3, :3], asked[:3, :3])
    expected = 255 * render(parts, world.camera, world.T_object_camera).colour
    np.testing.assert_allclose(world.look().image, expected, atol=1)


@pytest.mark.parametrize("backdrop", ["plain", "pattern", "tile"])
def test_a_backdrop_fills_the_frame_and_changes_no_view(tmp_path, backdrop):
    Image.new("RGB", (8, 8), (0, 99, 0)).save(tmp_path / "tile.png")
    seen = SingleObjectWorld(BALL, replace(YCB14, backdrop=backdrop, textures=tmp_path), 1).look()
    assert seen.image.any(axis=-1).all()
    np.testing.assert_array_equal(seen.T_world_camera, SingleObjectWorld(BALL, YCB14, 1).look().T_world_camera)


@pytest.mark.parametrize("change", [{"backdrop": "sky"}, {"backdrop": "tile"}, {"noise": -1}, {"metres": (9, 0)}])
def test_impossible_settings_are_refused(change):
    with pytest.raises(WhatwhereError):
        SingleObjectWorld(BALL, replace(YCB77, **change))


def test_simulate_writes_masks_that_agree_with_the_poses(tmp_path):
    assert main(["simulate", "single", f"--out={tmp_path}", "--object=house"]) == 0
    assert "mask_path" in json.loads((tmp_path / "clip_00000/transforms.json").read_text())["frames"][0]
    frame = Recording.open(tmp_path).clips[0].frames[17]
    expected = render(built_in_object("house"), frame.camera, frame.T_world_camera).instances > 0
    assert expected.any()
    np.testing.assert_array_equal(frame.load_mask(), expected)
    assert main(["simulate", "rooms", f"--out={tmp_path / 'rooms'}", "--object=house"]) == 1
