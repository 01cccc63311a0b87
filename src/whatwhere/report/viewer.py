"""An interactive 3D page of posed looks and their maps, served to this machine alone. It needs viser."""

import io
import math
import socket
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import cv2
import numpy as np
import viser
from scipy.spatial.transform import Rotation

from whatwhere.errors import WhatwhereError
from whatwhere.report.exploration_shapes import Stage, box_edges, edges_in_image, spacing, spread
from whatwhere.report.page import render
from whatwhere.report.pictures import Picture, id_colours
from whatwhere.report.words import label, lengths, printable, shown_name, uncertainty
from whatwhere.workspace.scene_map import Cloud, MappedObject, Step, posed, shrunk

HOST, USUAL_PORT = "127.0.0.1", 8080
MOST_FRUSTA, THUMBNAIL = 40, 128
FRUSTUM, CURRENT_FRUSTUM, DOT_LIMITS = 0.1, 0.17, (0.003, 0.03)  # In the stage's radii, like all lengths here.
DOT_SHARE = 0.7  # Of the points' spacing. Larger dots would hide the boxes.
EYE = (0.6, -1.5, 1.9)
MOST_NAMES, LEAST_PROBABILITY = 3, 0.005
DEVIATIONS, RING_SIDES = 2, 32  # Of the ellipsoid around a position.
BLUE, PALE_BLUE, GREY, INK = (25, 118, 210), (140, 175, 215), (138, 147, 163), (31, 36, 48)
AXIS_COLOURS = np.array([(214, 40, 57), (46, 160, 67), BLUE], np.uint8)
LAYERS = ("Cameras", "Points", "Boxes", "Names", "Uncertainty")


class _LocalServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Viser would publish the page through its makers' server, at any client's request."""


class Viewer:
    """Serves the page from background threads until it is closed. The slider chooses the step."""

    def __init__(self, steps: Sequence[Step], captions: Sequence[str], title: str, port: int | None = None) -> None:
        """`captions` has a line for each step. Without a port, it takes the usual one or else any that is free."""
        self._steps, self._captions, self._title = steps, captions, title
        self._stage, self._lock = Stage.of(steps), threading.Lock()
        self._path = self._stage.points(np.array([posed(step.observation)[1][:3, 3] for step in steps]))
        with redirect_stdout(io.StringIO()):  # Its banner.
            self.server = _LocalServer(HOST, _free_port(port), label="whatwhere", verbose=False)
        self.url = f"http://{HOST}:{self.server.get_port()}"
        gui, scene = self.server.gui, self.server.scene
        gui.configure_theme(show_logo=False, show_share_button=False, brand_color=BLUE)
        gui.main_panel.dock_right()
        scene.configure_default_lights(cast_shadow=False)
        self.server.initial_camera.position, self.server.initial_camera.look_at = EYE, (0.0, 0.0, 0.1)
        self.server.initial_camera.fov = math.radians(45)
        count = len(steps)
        self._heading = gui.add_html("")
        self.slider = gui.add_slider("Look", 1, max(count, 2), 1, count, visible=count > 1)
        self._picture = gui.add_image(steps[-1].observation.image, format="jpeg")
        self._beliefs = gui.add_html("")
        with gui.add_folder("Show", expand_by_default=False):
            for layer in LAYERS:
                self._add_layer(layer)
        self._frusta = {index: self._add_frustum(index, current=False) for index in spread(count, MOST_FRUSTA)}
        self._drawn: list[viser.SceneNodeHandle] = []
        self.slider.on_update(lambda _: self._show())
        self._show()

    def close(self) -> None:
        """Stop serving, and free the port."""
        with redirect_stdout(io.StringIO()):
            self.server.stop()

    def _add_layer(self, layer: str) -> None:
        frame = self.server.scene.add_frame(f"/{layer}", show_axes=False)
        switch = self.server.gui.add_checkbox(layer, True)
        switch.on_update(lambda _: setattr(frame, "visible", switch.value))

    def _show(self) -> None:
        # Callbacks run on many threads, so each draws the slider's latest value and not the one that called it.
        with self._lock, self.server.atomic():
            index = int(np.clip(self.slider.value, 1, len(self._steps))) - 1
            step = self._steps[index]
            for node in self._drawn:
                node.remove()
            for number, frustum in self._frusta.items():
                frustum.visible = number < index
            way = np.stack([self._path[:index], self._path[1 : index + 1]], axis=1)
            self._drawn = [
                self._add_frustum(index, current=True),
                *([self._add_lines("/Cameras/path", way, BLUE, 2.0)] if index else []),
                *self._add_cloud("/Points/support", step.map.cloud),
                *(node for mapped in step.map.objects for node in self._add_object(mapped, step.map.objects)),
            ]
            self._picture.image = _with_boxes(step)
            words = {"title": printable(self._title), "caption": printable(self._captions[index])}
            self._heading.content = render("viewer_heading.html", look=index + 1, looks=len(self._steps), **words)
            self._beliefs.content = render("viewer_beliefs.html", objects=[*map(_card, step.map.objects)])

    def _add_frustum(self, index: int, *, current: bool) -> viser.CameraFrustumHandle:
        observation = self._steps[index].observation
        camera, T_world_camera = posed(observation)
        frustum = self.server.scene.add_camera_frustum(
            "/Cameras/current" if current else f"/Cameras/{index + 1}",
            fov=2 * math.atan(camera.height / 2 / camera.fy),
            aspect=(camera.width / camera.fx) / (camera.height / camera.fy),
            thickness=2.5 if current else 1.2,
            thickness_units="screen",
            color=BLUE if current else PALE_BLUE,
            image=observation.image if current else shrunk(observation, THUMBNAIL).image,
            format="jpeg",
            wxyz=Rotation.from_matrix(self._stage.directions(T_world_camera[:3, :3].T).T).as_quat(scalar_first=True),
            position=self._path[index],
        )
        frustum.scale = (CURRENT_FRUSTUM if current else FRUSTUM) / math.hypot(
            *frustum.compute_canonical_frustum_size()
        )
        return frustum

    def _add_cloud(self, name: str, cloud: Cloud) -> list[viser.SceneNodeHandle]:
        if not len(points := self._stage.points(cloud.points)):
            return []
        size = float(np.clip(DOT_SHARE * spacing(points), *DOT_LIMITS))
        style: dict[str, Any] = {"point_shape": "circle", "precision": "float32", "point_shading": "flat"}
        return [self.server.scene.add_point_cloud(name, points, cloud.colours, point_size=size, **style)]

    def _add_lines(self, name: str, ends: np.ndarray, colours: Any, pixels: float) -> viser.SceneNodeHandle:
        return self.server.scene.add_line_segments(name, ends, colours, thickness=pixels, thickness_units="screen")

    def _add_object(self, mapped: MappedObject, among: Sequence[MappedObject]) -> list[viser.SceneNodeHandle]:
        edges = self._stage.points(box_edges(mapped))
        top = (*edges.mean(axis=(0, 1))[:2], edges[..., 2].max())
        nodes = [
            *self._add_cloud(f"/Points/{mapped.id}", mapped.cloud),
            self._add_lines(f"/Boxes/{mapped.id}", edges, _colour(mapped), 1.0 if mapped.box is None else 2.5),
            self._add_lines(f"/Uncertainty/{mapped.id}", self._stage.points(ellipsoid(mapped)), INK, 1.2),
            self.server.scene.add_label(
                f"/Names/{mapped.id}", label(mapped, among), position=top, anchor="bottom-center"
            ),
        ]
        if mapped.T_world_object is not None:
            tips = mapped.T_world_object[:3, :3].T * 0.7 * mapped.size.max()
            axes = self._stage.points(mapped.position + np.stack([np.zeros((3, 3)), tips], axis=1))
            nodes.append(self._add_lines(f"/Boxes/{mapped.id}-axes", axes, AXIS_COLOURS[:, None].repeat(2, 1), 1.5))
        return nodes


def ellipsoid(mapped: MappedObject) -> np.ndarray:
    """Three rings of line segments in the world, `DEVIATIONS` standard deviations from the object's position."""
    variances, axes = np.linalg.eigh(mapped.covariance[3:, 3:])
    angles = np.linspace(0, math.tau, RING_SIDES + 1)
    ring = np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], axis=-1)
    rings = np.stack([np.roll(ring, shift, axis=1) for shift in range(3)])
    points = mapped.position + (DEVIATIONS * rings * np.sqrt(variances.clip(min=0))) @ axes.T
    return np.stack([points[:, :-1], points[:, 1:]], axis=2).reshape(-1, 2, 3)


def _colour(mapped: MappedObject) -> tuple[int, int, int]:
    return GREY if mapped.name is None else tuple(id_colours(mapped.id).tolist())


def _with_boxes(step: Step) -> Picture:
    picture = step.observation.image.copy()
    for mapped in step.map.objects:
        edges, facing = edges_in_image(mapped, step.observation)
        if mapped.box is not None:
            lines = list(np.floor(edges[facing].clip(-1e8, 1e8)).astype(np.int32))
            cv2.polylines(picture, lines, False, _colour(mapped), 2, cv2.LINE_AA)
    return picture


def _card(mapped: MappedObject) -> dict[str, Any]:
    likeliest = sorted(mapped.probabilities.items(), key=lambda pair: -pair[1])[:MOST_NAMES]
    return {
        "id": mapped.id,
        "name": shown_name(mapped.name),
        "known": mapped.name is not None,
        "colour": "#{:02x}{:02x}{:02x}".format(*_colour(mapped)),
        "looks": mapped.looks,
        "seen": mapped.box is not None,
        "position": lengths(mapped.position, mapped),
        "uncertainty": uncertainty(mapped),
        "beliefs": [(shown_name(name), f"{share:.0%}") for name, share in likeliest if share >= LEAST_PROBABILITY],
    }


def _free_port(port: int | None) -> int:
    """The port to ask viser for, which would move on silently from one that is taken. 0 is any free one."""
    if port is not None and not 0 <= port < 2**16:
        raise WhatwhereError(f"A port is a number from 0 to 65535, not {port}.")
    try:
        socket.create_server((HOST, USUAL_PORT if port is None else port)).close()
    except OSError as error:
        if port is None:
            return 0
        raise WhatwhereError(f"Port {port} is taken or not allowed. Choose another, or 0 for any.") from error
    return USUAL_PORT if port is None else port
