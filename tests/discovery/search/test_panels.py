"""Plain panels against the simulator's truth."""

import math
from dataclasses import replace

import numpy as np

from whatwhere.discovery.search.panels import Panels
from whatwhere.discovery.search.scene import Guide, search_scene
from whatwhere.discovery.search.settings import SearchSettings
from whatwhere.discovery.search.window import Window
from whatwhere.discovery.views import Views
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Clip, Recording
from whatwhere.sim.street import StreetSettings, street_clip


def test_a_vehicle_is_completed_from_its_lower_half_and_takes_no_road():
    settings, found, true = SearchSettings(), {"with": [], "without": []}, []
    for index in range(6):
        frames, truths = street_clip(StreetSettings(vehicles=(1, 1), camera_distance=(5.0, 6.5)), 7, index)
        window = Window.around(Views(Recording([Clip("", frames)]), frames[0].camera), 0, 3, 3)
        true.append(truths[3].instances > 0)
        lower = true[-1] & (np.arange(128)[:, None] > np.median(np.nonzero(true[-1])[0]))
        depth = np.where(truths[3].depth > 0, truths[3].depth, 60)
        guide = Guide(lower.astype(int), np.where(lower, 4, -4).astype(np.float32), depth)
        for name, chosen in (("with", settings), ("without", replace(settings, panel_bias=math.inf))):
            found[name].append(search_scene(window, 1.5, 60, chosen, guide).masks > 0)
    recall = {name: np.array(masks)[np.array(true)].mean() for name, masks in found.items()}
    assert recall["with"] > max(recall["without"] + 0.15, 0.75)
    assert np.array(true)[np.array(found["with"])].mean() > 0.9


def test_a_darker_patch_of_the_ground_s_colour_is_a_shadow_and_one_of_another_colour_is_not():
    image = np.full((32, 48, 3), (150, 120, 100), np.uint8)
    image[4:12, 4:14], image[20:28, 4:16], image[10:20, 30:40] = (105, 84, 70), (70, 84, 105), (180, 144, 120)
    panels = Panels.of(Window.of(image, Camera.from_fov(48, 32, 1.0), [image], np.ones(1), np.eye(4)[None]))
    ground, shadow, blue, bright = panels.numbers[[0, 8, 24, 15], [0, 8, 8, 35]]
    assert panels.areas[[ground, shadow, blue, bright]].tolist() == [32 * 48 - 80 - 96 - 100, 80, 96, 100]
    assert np.flatnonzero(panels.shadowy).tolist() == [shadow]
    assert np.flatnonzero(panels.cut).tolist() == [ground]
