"""Find objects in a simulated room with the shipped model, then measure how they move."""

import tempfile
from pathlib import Path

from whatwhere import Predictor, Recording, Segmenter
from whatwhere.sim.simulate import simulate

with tempfile.TemporaryDirectory() as folder:
    simulate("rooms", Path(folder), clips=1, seed=2000, quiet=True)
    previous, current, following = Recording.open(folder).clips[0].frames[:3]

    segmenter = Segmenter.pretrained()  # For your own scenes: Segmenter.load("model")
    for found in segmenter(current.load(), current.camera).objects:
        x, y, z = found.position
        print(f"object {found.id}: box {found.box}, {x:+.2f} m right, {y:+.2f} m down, {z:.2f} m ahead")

    forecast = Predictor(segmenter)(previous, current, following.T_world_camera)
    for moving in forecast.objects:
        x, y, z = moving.velocity
        print(f"object {moving.id}: moves ({x:+.2f}, {y:+.2f}, {z:+.2f}) m a {forecast.time_unit} in the world")
