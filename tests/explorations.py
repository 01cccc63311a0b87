"""Explorations made from a simulated table's truth, for testing what stores and shows them."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from whatwhere.geometry.camera import unproject
from whatwhere.recognition.capture.support import Plane
from whatwhere.recordings.observation import Observation
from whatwhere.render.objects import built_in_object
from whatwhere.render.scene import bounds
from whatwhere.sim.table import TableSettings, draw_table, orbit
from whatwhere.workspace.scene_map import Cloud, Exploration, MappedObject, SceneMap, Step

NO_POINTS = Cloud(np.empty((0, 3)), np.empty((0, 3), np.uint8))
AWKWARD_NAMES = ('<b>"a" & $x^{$</b>', "unknown", "null", "茶碗 \udc80\n{1+1} *é*")


@cache
def true_exploration(names=("mug", "tea-box", None), shapes=("mug", "tea-box", "house"), looks=4, width=128):
    """An orbit in which look `n` knows the first `n` objects, and the last look all of them. +Z is up."""
    rng = np.random.default_rng(3)
    settings = TableSettings(width=width, height=width * 3 // 4, frames=looks, orbit_diagonals=(1.0, 1.2))
    scene = draw_table([built_in_object(shape) for shape in shapes], rng, settings)
    steps, points, colours, ids = [], [], [], []
    for number, frame in enumerate(orbit(scene, rng).clips[0].frames, 1):
        T, view = frame.T_world_camera, scene.render(frame.T_world_camera)
        image = (255 * view.colour.clip(0, 1)).astype(np.uint8)
        points.append(unproject(torch.from_numpy(view.depth), frame.camera).numpy() @ T[:3, :3].T + T[:3, 3])
        colours.append(image)
        ids.append(np.where((view.instances == 0) & (np.abs(points[-1][..., 2]) > 1e-3), -1, view.instances))

        def cloud(id, cell):
            own = np.array(ids) == id
            kept = np.unique((np.array(points)[own] // cell).astype(int) @ (1, 2**20, 2**40), return_index=True)[1]
            return Cloud(np.array(points)[own][kept], np.array(colours)[own][kept])

        objects = []
        for index, name in enumerate(names[: None if number == looks else number]):
            rows, columns = np.nonzero(view.instances == index + 1)
            box = (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1) if len(rows) else None
            pose, confidence = scene.T_world_objects[index], 1 - 0.3 / number
            objects.append(
                MappedObject(
                    id=index + 1,
                    name=name,
                    confidence=confidence,
                    probabilities={name: confidence, "mug" if name is None else None: 1 - confidence},
                    T_world_box=pose,
                    size=np.ptp(bounds(scene.objects[index]), axis=0),
                    T_world_object=None if name is None else pose,
                    covariance=np.diag(np.square([0.02, 0.02, 0.1, 0.04, 0.02, 0.01]) / number**2),
                    looks=max(1, number - index),
                    box=box and tuple(map(float, box)),
                    cloud=cloud(index + 1, 0.004),
                )
            )
        found = SceneMap(tuple(objects), Plane(np.array([0.0, 0.0, 1.0]), 0.0), cloud(0, 0.01))
        steps.append(Step(Observation(image, frame.camera, T), found, "done" if number == looks else "exploring"))
    return Exploration(tuple(steps), "done", "Nothing is left to learn.", ())


def awkwardly_named():
    """The objects of `true_exploration`, and two more on top of them, under `AWKWARD_NAMES` and None."""
    exploration = true_exploration()
    names, known = (*AWKWARD_NAMES, None), exploration.map.objects
    objects = tuple(
        replace(known[n % len(known)], id=n + 1, name=name, probabilities=dict.fromkeys(names, 0.1) | {name: 0.6})
        for n, name in enumerate(names)
    )
    last = replace(exploration.steps[-1], map=replace(exploration.map, objects=objects))
    return Exploration((*exploration.steps[:-1], last), "not-here", f"No {AWKWARD_NAMES[0]}.", AWKWARD_NAMES)


def bare(exploration, looks=1):
    """Its first view alone, over and over, with nothing in the map."""
    step = replace(exploration.steps[0], map=SceneMap((), None, NO_POINTS))
    return replace(exploration, steps=(step,) * looks)


def in_another_world(exploration, unit=1000.0, turn=(2.0, -0.7, 0.4), shift=(4e8, -5e9, 3e4)):
    """The same in a turned frame with another unit and a far origin."""
    rotation = Rotation.from_rotvec(turn).as_matrix()

    def place(points):
        return unit * points @ rotation.T + shift

    def pose(T):
        return None if T is None else np.block([[rotation @ T[:3, :3], place(T[:3, 3])[:, None]], [T[3]]])

    def cloud(old):
        return Cloud(place(old.points), old.colours)

    def mapped(old):
        jacobian = np.kron(np.diag([1, unit]), rotation)
        poses = {"T_world_box": pose(old.T_world_box), "T_world_object": pose(old.T_world_object)}
        covariance = jacobian @ old.covariance @ jacobian.T
        return replace(old, size=unit * old.size, covariance=covariance, cloud=cloud(old.cloud), **poses)

    def step(old):
        plane = old.map.support
        plane = plane and Plane(rotation @ plane.normal, place(plane.level * plane.normal) @ (rotation @ plane.normal))
        observation = replace(old.observation, T_world_camera=pose(old.observation.T_world_camera))
        return Step(observation, SceneMap(tuple(map(mapped, old.map.objects)), plane, cloud(old.map.cloud)), old.status)

    return replace(exploration, steps=tuple(map(step, exploration.steps)))
