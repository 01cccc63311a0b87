import io
import json
import shutil
import socket
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from tests.explorations import AWKWARD_NAMES, awkwardly_named, bare, in_another_world, true_exploration
from whatwhere.commands import view
from whatwhere.commands.main import main
from whatwhere.commands.view import View
from whatwhere.discovery.model import SHIPPED_MODEL
from whatwhere.geometry.camera import Camera
from whatwhere.recordings.recording import Frame
from whatwhere.report.pictures import id_colours
from whatwhere.report.viewer import ellipsoid
from whatwhere.report.viewer_recording import frame_step
from whatwhere.workspace.map_file import write_exploration

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--enable-unsafe-swiftshader",  # WebGL without a GPU.
]
PATIENCE = 120_000  # Milliseconds, for a busy machine.


@pytest.fixture
def folder(tmp_path):
    write_exploration(tmp_path, in_another_world(awkwardly_named()))
    return tmp_path


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
def test_the_page_shows_the_map_at_the_sliders_look(folder):
    from playwright.sync_api import expect, sync_playwright

    def wait_for_boxes(*, shown, gone=None):
        """Until the 3D canvas has one object's colour, and not another's."""
        for _ in range(120):
            shot = page.screenshot(clip={"x": 0, "y": 0, "width": 380, "height": 400})
            pixels = np.array(Image.open(io.BytesIO(shot)).convert("RGB"), int)
            drawn = {id for id in (1, 3) if (np.abs(pixels - id_colours(id)).max(axis=-1) < 45).sum() > 10}
            if shown in drawn and gone not in drawn:
                return
            page.wait_for_timeout(250)
        pytest.fail(f"The canvas shows the boxes of {drawn}")

    with closing(View(folder, port=0).serve()) as viewer, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        page, errors, requests = browser.new_page(viewport={"width": 720, "height": 400}), [], []
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", errors.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(viewer.url)
        names = [AWKWARD_NAMES[0], "“unknown”", "null", "茶碗 \\udc80\\n{1+1} *é*", "unknown"]
        expect(page.locator(".object .name")).to_have_text(names, timeout=PATIENCE)
        page.add_style_tag(content=".mantine-Notification-root { display: none }")  # It warns of software WebGL.
        wait_for_boxes(shown=3)
        page.get_by_role("slider").first.press("Home")
        expect(page.locator(".object .name")).to_have_text(["mug"], timeout=PATIENCE)
        assert page.locator(".caption").inner_text() == "Look 1 of 4: exploring"
        assert "70%" in page.locator(".object").inner_text()
        wait_for_boxes(shown=1, gone=3)
        browser.close()
    assert not errors
    assert all(url.startswith((viewer.url, "blob:", "data:")) for url in requests)


def test_the_command_serves_this_machine_until_it_is_interrupted(tmp_path, monkeypatch, capsys):
    write_exploration(tmp_path, bare(true_exploration()))

    def visit_and_interrupt(_):
        scheme, host, port = capsys.readouterr().out.strip().split(":")
        assert (scheme, host) == ("http", "//127.0.0.1")
        socket.create_connection(("127.0.0.1", int(port))).close()
        if sys.platform == "linux":
            listening = [line.split()[1:4:2] for line in Path("/proc/net/tcp").read_text().splitlines()]
            assert [f"0100007F:{int(port):04X}", "0A"] in listening
        raise KeyboardInterrupt

    monkeypatch.setattr(view, "time", SimpleNamespace(sleep=visit_and_interrupt))
    assert main(["view", str(tmp_path / "map.json"), "--port", "0"]) == 0


def test_mistakes_get_one_message(folder, monkeypatch, capsys):
    def message(*arguments):
        assert main(["view", *map(str, arguments)]) == 1
        return capsys.readouterr().err

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is taken" in message(folder, "--port", taken.getsockname()[1])
    assert "0 to 65535" in message(folder, "--port", 70000)
    assert "for recordings" in message(folder, "--model", SHIPPED_MODEL)
    Image.new("RGB", (8, 8)).save(folder / "a.png")
    assert "no frame with a camera pose" in message(folder / "a.png")
    monkeypatch.setitem(sys.modules, "viser", None)
    assert "pip install 'whatwhere[view]'" in message(folder)


def test_a_recording_is_shown_with_the_models_points(tmp_path, monkeypatch):
    rows = []
    for number, step in enumerate(true_exploration().steps):
        Image.fromarray(step.observation.image).save(tmp_path / f"{number}.png")
        rows.append({"file_path": f"{number}.png", "transform_matrix": step.observation.T_world_camera.tolist()})
    (tmp_path / "transforms.json").write_text(json.dumps({"camera_angle_x": 1.0, "frames": rows}))
    monkeypatch.setattr(view, "MOST_FRAMES", 2)
    with closing(View(tmp_path, port=0, model=SHIPPED_MODEL).serve()) as viewer:
        assert viewer.slider.value == 2
        assert len(viewer.server.scene.get_handle_by_name("/Points/support").points) == 128 * 96


def test_a_frames_points_are_its_depth_in_the_world():
    T_world_camera = np.array([[0.0, 0, 1, 10], [0, 1, 0, 20], [-1, 0, 0, 30], [0, 0, 0, 1]])
    frame = Frame("a", lambda: np.full((1, 2, 3), 9, np.uint8), Camera(2, 1, 1, 1, 1, 0.5), T_world_camera)
    found = SimpleNamespace(depth=np.array([[2.0, 4.0]], np.float32), masks=np.zeros((1, 2), np.int32))
    assert frame_step(frame, lambda image, camera: found).map.cloud.points.tolist() == [[12, 20, 31], [14, 20, 28]]


def test_the_ellipsoid_lies_two_deviations_from_the_position():
    root = np.random.default_rng(0).normal(size=(6, 6))
    mapped = replace(true_exploration().map.objects[0], covariance=root @ root.T)
    offsets = ellipsoid(mapped).reshape(-1, 3) - mapped.position
    assert np.allclose((offsets @ np.linalg.inv(mapped.covariance[3:, 3:]) * offsets).sum(axis=1), 4)
