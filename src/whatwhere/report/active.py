"""The demo of recognition: episodes in the single-object world, and their sections of the page."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recognition.agent import Agent, Episode
from whatwhere.recognition.library import Library
from whatwhere.recognition.limits import Limits
from whatwhere.recordings.observation import Observation
from whatwhere.render.objects import LABEL_SIDE, TWINS, built_in_object
from whatwhere.render.scene import Instance, bounds
from whatwhere.report.episodes import episode_strip
from whatwhere.report.page import Section
from whatwhere.sim.single import SingleObjectWorld, SingleSettings

REACHED, UNTAUGHT = "mug", "house"
TAUGHT = (*TWINS, REACHED)
ARM = SingleSettings(width=192, height=192, diagonals=(1.6, 2.2), noise=0.01, position_noise=0.0, turn_noise=0.0)
PLAIN_ARM = replace(ARM, roll=False, off_centre=0.0, lit=False, noise=0.0)  # All that the paper recipe learns from.
ARM_DIAGONALS = (0.6, math.inf)  # How near and far it can go, which is beyond where it starts.
HIDDEN_TILT = 0.6  # Of the first view, away from straight behind the twins' label.
REACH_TURN = math.radians(50)
LOOKS = 8


def arm_world(
    parts: Sequence[Instance], seed: int, settings: SingleSettings = ARM
) -> tuple[SingleObjectWorld, Observation]:
    """A camera that knows its own pose exactly, as on a robot's arm, and a second random view to serve as a goal."""
    world = SingleObjectWorld(parts, settings, seed)
    goal = world.render(world.random_view())
    diagonal = float(np.linalg.norm(np.ptp(bounds(parts), axis=0)))
    world.distances = (ARM_DIAGONALS[0] * diagonal, ARM_DIAGONALS[1] * diagonal)
    return world, goal


def recognition_sections(library: Library, seed: int) -> list[Section]:
    """Three episodes with a library of `TAUGHT`, shown as they turn out."""
    return [_twins(library, seed), _untaught(library, seed + 1), _reaching(library, seed + 2)]


def _twins(library: Library, seed: int) -> Section:
    name = TWINS[seed % 2]
    world = SingleObjectWorld(built_in_object(name), ARM, seed)
    behind = -np.array(LABEL_SIDE) + HIDDEN_TILT * np.roll(LABEL_SIDE, 1) + HIDDEN_TILT * np.roll(LABEL_SIDE, 2)
    world.move_to(world.random_view(world.T_world_object[:3, :3] @ behind))
    episode = Agent(library, seed=seed).run(world, LOOKS)
    return Section(
        "Choosing where to look",
        f"The library was taught just now from meshes: {', '.join(library.names)}. The two boxes differ only in the "
        "label on one side, and the camera starts behind it. The agent goes to the view that it expects to tell it "
        "most. Below each image is what it imagined before it looked there; for the first, its account of what it saw.",
        episode_strip(episode),
        table=_outcome(name, episode),
    )


def _untaught(library: Library, seed: int) -> Section:
    world = SingleObjectWorld(built_in_object(UNTAUGHT), ARM, seed)
    episode = Agent(library, seed=seed).run(world, LOOKS)
    return Section(
        "An object that was never taught",
        "An object is named only if a column can imagine what the camera sees. None can, so nothing is imagined.",
        episode_strip(episode),
        table=_outcome(f"{UNTAUGHT}, not in the library", episode),
    )


def _reaching(library: Library, seed: int) -> Section:
    world, goal = arm_world(built_in_object(REACHED), seed, replace(ARM, backdrop="plain"))
    agent = Agent(library, Limits(max_turn=REACH_TURN), seed=seed)
    agent.set_goal(goal.image, goal.camera)
    episode = agent.run(world, 2 * LOOKS)
    assert goal.T_world_camera is not None
    degrees = math.degrees(turn_between(world.T_world_camera, goal.T_world_camera))
    millimetres = 1000 * np.linalg.norm((world.T_world_camera - goal.T_world_camera)[:3, 3])
    return Section(
        "Reaching a goal image",
        "The agent gets only the image on the right, not its pose, and may turn by at most "
        f"{math.degrees(REACH_TURN):.0f} degrees in one move.",
        episode_strip(episode, goal.image),
        table=[
            *_outcome(REACHED, episode),
            ("From the true goal pose", f"{degrees:.1f} degrees, {millimetres:.1f} mm"),
        ],
    )


def _outcome(truth: str, episode: Episode) -> list[tuple[str, str]]:
    belief = episode.belief
    return [
        ("True object", truth),
        ("Answer", f"{belief.name or 'unknown'}, {belief.confidence:.1%}"),
        (f"Status after look {len(episode.steps)}", f"{episode.status}. {episode.reason}".strip(". ")),
    ]
