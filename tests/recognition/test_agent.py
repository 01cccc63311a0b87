"""The agent and its limits, with a recipe that knows its scene exactly."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from whatwhere import Agent, Belief, Camera, Limits, Observation, WhatwhereError
from whatwhere.geometry.viewpoints import look_at, sphere_directions, unit
from whatwhere.recognition.belief import Mode
from whatwhere.recognition.moves import FreeMoves
from whatwhere.recognition.orbit import Orbit

CAMERA, IMAGE = Camera.from_fov(16, 12, 0.9), np.zeros((12, 16, 3), np.uint8)
CENTRE, DISTANCE = np.array([1.0, -2.0, 0.5]), 0.4


def view(direction, distance=DISTANCE, up=(0.0, 0.0, 1.0), aside=(0, 0, 0)):
    return look_at(CENTRE + distance * unit(np.array(direction, float)), CENTRE + aside, up)


def turn(a, b):
    return Rotation.from_matrix(a[:3, :3].T @ b[:3, :3]).magnitude()


def shift(a, b):
    return np.linalg.norm(a[:3, 3] - b[:3, 3])


def side(pose):
    return unit(pose[..., :3, 3] - CENTRE)


@dataclass
class Recipe:
    """Library, ensemble and inference in one. It is sure once it has looked from within `cone` of +X."""

    cone: float = 0.3
    goal: np.ndarray | None = None
    goal_name: str | None = "mug"
    name: str | None = "mug"
    explicit: bool = True
    moves: int = 24
    seen: list = field(default_factory=list)
    scored: list = field(default_factory=list)

    def ensemble(self):
        return self

    def begin(self, seed):
        self.seen, self.preferred = [], None
        return self

    def observe(self, observation):
        self.seen.append(observation)
        sure = any(math.acos(side(each.T_world_camera)[0]) < self.cone for each in self.seen)
        poses = {"T_object_camera": np.eye(4), "T_world_object": np.eye(4), "modes": (Mode(np.eye(4), 1.0),)}
        return Belief(self.name, 0.9, {}, sure, others=(Belief("can", 0.9, {}, **poses),), **poses)

    def prefer(self, goal):
        self.preferred = goal
        return () if self.goal_name is None else (self.goal_name,)

    def focus(self):
        return CENTRE, DISTANCE

    def goal_pose(self):
        return self.goal if self.explicit else None

    def expected_free_energy(self, views):
        self.scored.append(views)
        if self.preferred is None:
            return -side(views)[:, 0]
        return np.linalg.norm(views[:, :3, 3] - self.goal[:3, 3], axis=1)

    def imagine(self, pose, camera):
        return np.full((camera.height, camera.width, 3), len(self.seen), np.uint8)


@dataclass
class Robot:
    pose: np.ndarray
    jammed: bool = False

    def __post_init__(self):
        self.path = [self.pose]

    def look(self):
        return Observation(IMAGE, CAMERA, self.pose)

    def move_to(self, pose):
        self.path.append(pose)
        self.pose = self.pose if self.jammed else pose


def reach(goal, limits=None, start=(-1, 0.2, 0.3), looks=60, jammed=False, **recipe):
    agent, robot = Agent(Recipe(**{"cone": 4.0, "goal": goal} | recipe), limits), Robot(view(start), jammed)
    agent.set_goal(IMAGE)
    return agent.run(robot, looks), robot


def test_it_goes_to_the_best_view_and_then_plans_no_more():
    recipe, robot = Recipe(), Robot(view((-1, 0, 0)))
    episode = (agent := Agent(recipe)).run(robot)
    assert (episode.status, len(episode.steps), agent.next_view()) == ("sure", 2, None)
    assert episode.belief.T_camera_next is None
    assert robot.path[0] @ episode.steps[0].belief.T_camera_next == pytest.approx(robot.path[1])
    assert robot.pose[:3, 2] == pytest.approx(-side(robot.pose))
    assert len(recipe.scored) == 1
    assert len(recipe.scored[0]) == recipe.moves + 1
    assert recipe.scored[0][-1] == pytest.approx(robot.path[0])
    assert [step.imagined[0, 0, 0] for step in episode.steps] == [1, 1]  # The second came before its look.


def test_a_goal_outlasts_the_buffer_that_it_came_in():
    recipe, buffer = Recipe(goal=view((1, 0, 0))), np.full_like(IMAGE, 200)
    (agent := Agent(recipe)).set_goal(buffer)
    buffer[:] = 50  # The driver's next frame.
    agent.observe(buffer, CAMERA, view((0, 1, 0)))
    assert (recipe.preferred.image == 200).all()


def test_sampling_beats_chance():
    def miss(policy):
        agents = [Agent(Recipe(), seed=seed, policy=policy) for seed in range(40)]
        for agent in agents:
            agent.observe(IMAGE, CAMERA, view((0, 1, 0)))
        return np.mean([math.acos(side(agent.next_view())[0]) for agent in agents])

    assert miss("free-energy") < 0.4
    assert miss("random") == pytest.approx(math.pi / 2, abs=0.3)


def test_refinement_beats_sampling():
    def miss(rounds, seed):
        moves = FreeMoves(Limits(), Orbit(CENTRE, view((0, 1, 0))), DISTANCE, np.random.default_rng(seed))
        return math.acos(side(moves.best(lambda views: -side(views)[:, 0], 24, rounds, [], may_stay=False).step)[0])

    sampled, refined = (np.mean([miss(rounds, seed) for seed in range(40)]) for rounds in (0, 2))
    assert refined < 0.5 * sampled


def test_roll_follows_the_camera_unless_there_is_an_up():
    start, up = view((0, 1, 0.5), up=(1, 0.3, 0.2)), unit(np.array([0.2, 0.5, 1]))
    for limits in (Limits(), Limits(up=up)):
        Agent(recipe := Recipe(), limits).observe(IMAGE, CAMERA, start)
        for pose in recipe.scored[0][:-1]:
            if limits.up is None:  # The least turn that faces the object from there.
                assert turn(start, pose) == pytest.approx(math.acos(side(start) @ side(pose)))
            else:
                assert pose[:3, 0] @ up == pytest.approx(0, abs=1e-9)
                assert pose[:3, 1] @ up < 0


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.lists(st.booleans(), min_size=10, max_size=10))
def test_no_proposal_breaks_the_limits(seed, flags):
    rng = np.random.default_rng(seed)
    listed, boxed, tested, stepped, turned, ranged, level, has_goal, sure, random = flags

    def anywhere():
        return view(rng.normal(size=3), rng.uniform(0.25, 0.6), rng.normal(size=3), rng.normal(size=3) * 0.03)

    start, normal = anywhere(), rng.normal(size=3)
    corner = start[:3, 3] + rng.choice([0, 0, 0, 0.1])  # Now and then it starts outside, and the box may be flat.
    limits = Limits(
        views=[anywhere() for _ in range(60)] if listed else None,
        low=corner - rng.choice([0, 0.3, 0.8, np.inf], 3) if boxed else None,
        high=corner + rng.choice([0, 0.3, 0.8, np.inf], 3) if boxed else None,
        allowed=(lambda T: side(T) @ normal > -0.2 and T[2, 0] < 0.8) if tested else None,
        max_step=rng.uniform(0.02, 0.5) if stepped else None,
        max_turn=rng.uniform(0.1, 2.5) if turned else None,
        distance=(rng.uniform(0.2, 0.4), rng.uniform(0.4, 0.7)) if ranged else None,
        up=rng.normal(size=3) if level else None,
    )
    recipe = Recipe(cone=4.0 if sure and has_goal else 0.0, goal=anywhere() if has_goal else None)
    agent, robot = Agent(recipe, limits, seed=seed, policy="random" if random else "free-energy"), Robot(start)
    if has_goal:
        agent.set_goal(IMAGE)
    agent.run(robot, looks=5)
    for before, pose in pairwise(robot.path):
        assert pose[:3, :3] @ pose[:3, :3].T == pytest.approx(np.eye(3))
        assert np.linalg.det(pose) == pytest.approx(1)
        assert not listed or any(np.array_equal(pose, each) for each in limits.views)
        assert not boxed or ((limits.low <= pose[:3, 3]) & (pose[:3, 3] <= limits.high)).all()
        assert not tested or limits.allowed(pose)
        assert not stepped or shift(before, pose) <= limits.max_step
        assert not turned or turn(before, pose) <= limits.max_turn
        distance = np.linalg.norm(pose[:3, 3] - CENTRE)
        assert not ranged or limits.distance[0] - 1e-9 <= distance <= limits.distance[1] + 1e-9


@pytest.mark.parametrize("limits", [Limits(max_step=0.1), Limits(max_turn=0.3), Limits(max_step=5.0)])
@pytest.mark.parametrize("up", [(0, 0, 1), (0, 0, -1), (0, 1, 0)])
def test_bounded_steps_go_round_to_the_far_side_with_the_object_in_sight(limits, up):
    episode, robot = reach(goal := view((1, 0, 0), 0.3, up, aside=(0, 0.05, 0.02)), limits, start=(-1, 0, 0))
    assert episode.status == "arrived"
    assert robot.pose == pytest.approx(goal, abs=0.03)  # Arrival is within 1.5 degrees.
    assert len(episode.steps) <= 18
    for before, pose in pairwise(robot.path):
        assert np.linalg.norm((before[:3, 3] + pose[:3, 3]) / 2 - CENTRE) > 0.25
        assert -side(pose) @ pose[:3, 2] > math.cos(0.2)


def test_bounded_steps_lead_to_a_distant_view_that_settles_the_name():
    episode = Agent(Recipe(), Limits(max_step=0.1)).run(Robot(view((-1, 0.1, 0))), looks=30)
    assert episode.status == "sure"
    assert len(episode.steps) <= 15


def test_a_camera_at_a_fixed_height_drives_round_the_object():
    height, goal = view((-1, 0, 0.3))[2, 3], view((1, 0, 0.3))
    limits = Limits(low=(-9, -9, height), high=(9, 9, height), max_step=0.1)
    episode, robot = reach(goal, limits, start=(-1, 0, 0.3))
    assert episode.status == "arrived"
    assert min(np.linalg.norm(pose[:3, 3] - CENTRE) for pose in robot.path) > 0.2


def test_a_narrow_opening_is_found_and_a_wide_one_costs_few_questions():
    asked = []
    agent = Agent(Recipe(), Limits(allowed=lambda T: asked.append(T) is None))
    agent.observe(IMAGE, CAMERA, view((0, 1, 0)))
    assert len(asked) <= 3
    agent = Agent(Recipe(), Limits(allowed=lambda T: side(T)[2] > 0.995))
    agent.observe(IMAGE, CAMERA, view((0, 1, 0)))
    assert side(agent.next_view())[2] > 0.995
    assert Agent(Recipe(), Limits(allowed=lambda T: False)).run(Robot(view((0, 1, 0)))).status == "exhausted"


@pytest.mark.parametrize("jammed", [False, True])
def test_listed_views_are_each_asked_for_once_and_the_best_first(jammed):
    views = [view(direction) for direction in sphere_directions(7)]
    episode = Agent(Recipe(cone=0.0), Limits(views=views)).run(robot := Robot(views[3], jammed), looks=20)
    assert (episode.status, len(robot.path)) == ("exhausted", 7)
    assert np.array_equal(robot.path[1:], sorted(views[:3] + views[4:], key=lambda pose: -side(pose)[0]))


def test_a_route_through_listed_views_goes_the_long_way_round_a_forbidden_one():
    ring = [view((math.cos(angle), math.sin(angle), 0)) for angle in np.arange(12) * math.pi / 6]
    limits = Limits(views=ring, max_step=0.25, allowed=lambda T: not np.allclose(T, ring[1]))
    episode, robot = reach(ring[3], limits, start=(1, 0, 0))
    assert episode.status == "arrived"
    assert np.array_equal(robot.path[1:], ring[:2:-1])


def test_arrival_waits_until_it_is_sure():
    episode, robot = reach(goal := view((0, 1, 0)), start=(0, 1, 0), cone=0.0, looks=3)
    assert episode.status == "reaching"
    assert shift(robot.path[1], goal) > 0


def test_a_recipe_without_a_goal_pose_arrives_when_staying_put_is_best():
    episode, robot = reach(goal := view((0, 1, 0), 0.3), explicit=False, moves=1000)
    assert episode.status == "arrived"
    assert shift(robot.pose, goal) < 0.05


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"goal_name": None}, "shows no known object"),
        ({"name": "ball"}, "shows 'mug', but the camera sees 'ball'"),
        ({"name": None}, "the camera sees no known object"),
        ({"jammed": True}, "does not get closer"),
        ({"limits": Limits(views=[view((0, 1, 0.4)), view((1, 0, 0))])}, "breaks the limits"),
    ],
)
def test_an_unreachable_goal_has_a_reason(options, reason):
    episode, _ = reach(view((0, 1, 0)), **options)
    assert episode.status == "unreachable"
    assert reason in episode.reason
    assert len(episode.steps) <= 5


def test_it_gives_up_on_a_goal_pose_that_never_settles():
    recipe, rng = Recipe(cone=4.0), np.random.default_rng(0)
    recipe.goal_pose = lambda: view(rng.normal(size=3))
    agent = Agent(recipe)
    agent.set_goal(IMAGE)
    assert "does not get closer" in agent.run(Robot(view((1, 0, 0))), looks=40).reason


@pytest.mark.parametrize("max_step", [None, 0.15])
@pytest.mark.parametrize("table", [{"low": (-9, -9, CENTRE[2])}, {"allowed": lambda T: T[2, 3] >= CENTRE[2]}])
def test_it_goes_as_near_as_it_can_to_a_goal_under_the_table(table, max_step):
    episode, robot = reach(view((0, 1, -0.5)), Limits(**table, max_step=max_step))
    assert episode.status == "unreachable"
    assert "breaks the limits" in episode.reason
    assert shift(robot.pose, view((0, 1, 0))) < 0.06


def test_a_goal_set_later_is_pursued_from_where_the_camera_is():
    agent, robot = Agent(recipe := Recipe(goal=view((0, 1, 0)))), Robot(view((1, 0, 0)))
    assert agent.run(robot).status == "sure"
    assert agent.set_goal(np.zeros((24, 32, 3), np.uint8)) == "mug"
    assert recipe.preferred.camera == CAMERA.resized(32, 24)
    assert (agent.run(robot).status, len(recipe.seen)) == ("arrived", 2)
    agent.reset()
    assert (agent.belief, agent.goal, agent.status) == (None, None, "looking")


def test_poses_are_null_where_they_would_rest_on_a_guess():
    agent = Agent(recipe := Recipe(cone=0.0))
    bare, calibrated = agent.observe(IMAGE), agent.observe(IMAGE, CAMERA)
    assert len(recipe.seen) == 1
    for belief in (bare, *bare.others):
        assert (belief.T_object_camera, belief.T_world_object, belief.T_camera_next, belief.modes) == (*[None] * 3, ())
    assert calibrated.T_world_object is calibrated.others[0].T_world_object is None
    assert calibrated.T_object_camera.shape == calibrated.T_camera_next.shape == (4, 4)


def test_images_masks_and_poses_come_in_any_type():
    agent, pose, mask = Agent(recipe := Recipe()), view((0, 1, 0)), np.eye(12, 16, dtype=bool)
    agent.observe(Image.fromarray(IMAGE), CAMERA, pose.tolist(), Image.fromarray(mask))
    agent.observe(torch.zeros(3, 12, 16), CAMERA, torch.tensor(pose).float(), torch.tensor(mask)[None])
    for seen in recipe.seen:
        assert np.array_equal(seen.image, IMAGE)
        assert np.array_equal(seen.mask, mask)
        assert seen.T_world_camera == pytest.approx(pose, abs=1e-6)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda agent: agent.observe(IMAGE, CAMERA.resized(32, 24)), "16x12, but its camera is for 32x24"),
        (lambda agent: agent.observe(IMAGE, np.eye(3)), "whatwhere.Camera"),
        (lambda agent: agent.observe(IMAGE, CAMERA, np.full((4, 4), np.nan)), "NaN"),
        (lambda agent: agent.observe(IMAGE, CAMERA, 2 * np.eye(4)), "not rigid"),
        (lambda agent: agent.observe(IMAGE, CAMERA, np.eye(3)), "4 rows"),
        (lambda agent: agent.observe(IMAGE, mask=np.ones((3, 3))), "image's shape"),
        (lambda agent: agent.observe(IMAGE, mask=np.zeros((12, 16))), "empty"),
        (lambda agent: agent.observe(IMAGE[:2, :2]), "at least"),
        (lambda agent: agent.next_view(), "seen nothing"),
        (lambda agent: agent.imagine(np.eye(4)), "seen nothing"),
        (lambda agent: Agent(agent.library, Limits(low=(0, 0, 0))).observe(IMAGE, CAMERA), "T_world_camera"),
        (lambda agent: Agent(agent.library, policy="greedy"), "free-energy, random"),
        (lambda _: Limits(low=(0, 0)), "3 numbers"),
        (lambda _: Limits(low=(0, 0, 1), high=(1, 1, 0)), "lies above"),
        (lambda _: Limits(max_step=0), "positive"),
        (lambda _: Limits(distance=(2, 1)), "near <= far"),
        (lambda _: Limits(up=(0, 0, 0)), "direction"),
        (lambda _: Limits(views=np.eye(4)), r"views\[0\]"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(WhatwhereError, match=message):
        mistake(Agent(Recipe()))
