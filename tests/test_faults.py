"""Faults that cross several layers. Those of one reader or one measure are tested beside it."""

import errno
import json
import os
import resource
import shutil
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from whatwhere import Camera, Library, Recording, Segmenter
from whatwhere.commands.main import MISTAKE, main
from whatwhere.commands.train import LEARNING_FAILED
from whatwhere.evaluation.evaluate import evaluate
from whatwhere.geometry.viewpoints import look_at, turn_between
from whatwhere.recordings.truth import Truth
from whatwhere.recordings.writer import write_clip
from whatwhere.render.mesh_files import load_mesh
from whatwhere.render.renderer import render
from whatwhere.report.page import Section, write_page
from whatwhere.sim.settings import RoomSettings
from whatwhere.sim.simulate import simulate

SAVED_MODEL = Path(__file__).parent / "discovery/saved/1-fast"
SAVED_LIBRARY = Path(__file__).parent / "recognition/fast/saved/format-1"
NOISE = np.random.default_rng(0).integers(0, 256, (3, 48, 64, 3), np.uint8)


def whatwhere(*arguments):
    return main([str(argument) for argument in arguments])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "lock"}


@contextmanager
def files_of_at_most(size):
    """A write past this size fails half done, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def last_line(capsys):
    *_, line = capsys.readouterr().err.splitlines()
    return line


def test_a_mesh_in_millimetres_far_from_its_origin_is_posed_in_its_own_frame(tmp_path, capsys):
    origin = np.array([3000, -2000, 500])
    corners = origin + np.array([(0, 0, 0), (90, 0, 0), (0, 70, 0), (10, 10, 50)])
    colours = ("1 0 0", "0 1 0", "0 0 1", "1 1 0")
    points = "".join(f"v {x} {y} {z} {colour}\n" for (x, y, z), colour in zip(corners, colours, strict=True))
    (mesh := tmp_path / "wedge.obj").write_text(points + "f 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n")
    name = "../<b>$x$ é"
    teach = ("teach", mesh, "--library", tmp_path / "library", "--name", name)
    assert whatwhere(*teach) == MISTAKE
    assert "90 x 70 x 50" in last_line(capsys)
    assert whatwhere(*teach, "--units", "mm") == 0
    size = capsys.readouterr().out.splitlines()[1].removeprefix("size: ").split(" x ")
    assert list(map(float, size)) == pytest.approx([0.09, 0.07, 0.05], abs=0.001)

    centre = corners.mean(axis=0) / 1000
    camera, T_mesh_camera = Camera.from_fov(96, 96, 0.7), look_at(centre + np.array([0.15, -0.12, 0.12]), centre)
    image = render(load_mesh(mesh, units="mm"), camera, T_mesh_camera).colour.clip(0, 1)
    belief = Library(tmp_path / "library").recognize(image, camera)
    assert belief.name == name
    assert np.degrees(turn_between(belief.T_object_camera, T_mesh_camera)) < 3
    np.testing.assert_allclose(belief.T_object_camera[:3, 3], T_mesh_camera[:3, 3], atol=0.015)


def test_a_name_stays_text_wherever_a_page_shows_it(tmp_path):
    name = '"><script>&'
    section = Section(name, name, NOISE[0], [{name: NOISE[0]}], [(name, name)])
    write_page(tmp_path / "page.html", name, [section], failures=[name], notices=[name])
    page = (tmp_path / "page.html").read_text()
    assert ("<script>&" in page, "&#34;&gt;&lt;script&gt;&amp;" in page) == (False, True)


def test_frames_whose_ari_is_undefined_are_counted(tmp_path):
    stripes = np.indices((48, 64))[1] // 22
    truths = [Truth(instances=np.minimum(stripes, objects)) for objects in range(3)]
    write_clip(tmp_path, Recording.from_arrays(NOISE).clips[0].frames, truths)
    scores = evaluate(Recording.open(tmp_path), Segmenter.load(SAVED_MODEL)).single_images
    assert scores.ari_fg_undefined == 2
    assert np.isfinite([scores.ari, scores.ari_fg]).all()


def test_a_full_disk_stops_convert_and_leaves_nothing(tmp_path, capsys):
    for index, image in enumerate((NOISE[0] * 0, NOISE[1])):  # The first fits.
        Image.fromarray(image).save(tmp_path / f"{index}.png")
    before = sorted(tmp_path.rglob("*"))
    with files_of_at_most(4096):
        assert whatwhere("convert", tmp_path, "--out", tmp_path / "out") == MISTAKE
    assert last_line(capsys).startswith("whatwhere: Cannot write")
    assert sorted(tmp_path.rglob("*")) == before


def test_a_full_disk_stops_teach_and_keeps_the_object_that_it_would_replace(tmp_path, capsys, monkeypatch):
    before = contents(library := shutil.copytree(SAVED_LIBRARY, tmp_path / "library"))
    monkeypatch.setattr(os, "fsync", disk_that_fills(after=1))
    assert whatwhere("teach", "house", "--library", library, "--overwrite") == MISTAKE
    assert last_line(capsys).endswith("No space left on device.")
    assert contents(library) == before


def disk_that_fills(after):
    """A stand-in for `os.fsync`, which every file of a model or a checkpoint goes through."""
    calls = count()

    def fsync(descriptor):
        if next(calls) >= after:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return fsync


def test_a_full_disk_stops_train_at_any_file_keeps_the_old_model_and_lets_the_run_resume(tmp_path, capsys, monkeypatch):
    simulate(
        "rooms", tmp_path / "rooms", clips=1, seed=0, settings=RoomSettings(width=80, height=60, frames=5), quiet=True
    )
    before = contents(model := shutil.copytree(SAVED_MODEL, tmp_path / "model"))
    train = ("train", tmp_path / "rooms", "--out", model, "--overwrite", "--recipe", "paper", "--width", 0.05)
    messages = []
    for room in range(12):
        monkeypatch.setattr(os, "fsync", disk_that_fills(after=room))
        if (status := whatwhere(*train, "--batch", 2, "--steps", 1, "--no-check")) != MISTAKE:
            break
        messages.append(last_line(capsys))
        assert messages[-1].endswith("No space left on device.")
        assert before.items() <= contents(model).items()
        assert not list(model.rglob("*.partial"))
    assert all(name in " ".join(messages) for name in ("checkpoint.safetensors", "config.json", "model.safetensors"))
    assert status in (0, LEARNING_FAILED)
    assert "Resuming" in capsys.readouterr().err
    assert json.loads((model / "config.json").read_text())["recipe"] == "paper"


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_model_that_is_cut_short_is_named_before_anything_is_written(tmp_path, capsys, file, share):
    path = shutil.copytree(SAVED_MODEL, tmp_path / "model") / file
    os.truncate(path, int(share * path.stat().st_size))
    Image.fromarray(NOISE[0]).save(tmp_path / "a.png")
    assert whatwhere("segment", tmp_path / "a.png", "--model", path.parent, "--out", tmp_path / "out") == MISTAKE
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{path} is damaged" in line
    assert not (tmp_path / "out").exists()
