"""The library's files, with a recipe whose column is only its seed."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from whatwhere import Camera, Library, Observation, WhatwhereError
from whatwhere.recognition import library as module
from whatwhere.recognition.capture.lesson import Lesson
from whatwhere.recognition.sheet import OUTLINE
from whatwhere.recognition.sources import default_name

IMAGINED = (9, 200, 9)


class Ensemble:
    def __init__(self, columns):
        self.seeds = {name: column.seed for name, column in columns.items()}

    def begin(self, seed):
        return SimpleNamespace(observe=id, imagine=lambda T, camera: np.full((24, 32, 3), IMAGINED, np.uint8))


@pytest.fixture
def recipe(monkeypatch):
    """Its `during` is called in the middle of each teaching."""
    mask = np.zeros((24, 32), bool)
    mask[8:16, 10:20] = True
    view = Observation(np.zeros((24, 32, 3), np.uint8), Camera.from_fov(32, 24, 1.0), np.eye(4), mask)
    lesson = Lesson([view] * 3, np.array([[0, 0, 0], [1.0, 2, 3]]), np.ones((2, 3)))
    state = SimpleNamespace(during=lambda: None, seconds=[], loads=0)

    def recipe_module(name, part):
        def teach(lesson, folder, *, seconds, seed, quiet):
            state.seconds.append(seconds)
            (folder / "model.safetensors").write_text(str(seed))
            state.during()
            config = {"recipe": name, "size": lesson.size.tolist(), "T_world_object": np.eye(4).tolist()}
            (folder / "config.json").write_text(json.dumps(config | {"format_version": 1}))

        def load(folder):
            state.loads += 1
            return SimpleNamespace(seed=int((folder / "model.safetensors").read_text()))

        return SimpleNamespace(teach=teach, load=load, Ensemble=Ensemble)

    monkeypatch.setattr(module, "recipe_module", recipe_module)
    monkeypatch.setattr(module, "lesson_from", lambda source, **_: lesson)
    return state


@pytest.fixture
def library(recipe, tmp_path):
    library = Library(tmp_path / "library")
    library.teach("first.obj", seed=1)
    return library


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def leftovers(library):
    return [path for path in files(library.folder / ".whatwhere") if path != Path("lock")]


def test_teaching_leaves_a_sheet_and_other_objects_as_they_were(library):
    before = files(library.entry("first").folder)
    taught = library.teach("second.glb")
    assert (taught.name, taught.size.tolist(), library.names) == ("second", [1, 2, 3], ["first", "second"])
    assert files(library.entry("first").folder) == before
    assert {OUTLINE, IMAGINED} <= {colour for _, colour in Image.open(taught.sheet).getcolors()}
    assert not leftovers(library)


def test_names_come_back_as_typed_and_stay_inside(library, tmp_path):
    names = ["../up", "a/b", ".", "Mug", "mug", "NUL", "crème <b>brûlée</b>", ".whatwhere"]
    for name in names:
        library.teach("mesh.obj", name)
    assert Library(library.folder).names == sorted([*names, "first"])
    assert os.listdir(tmp_path) == ["library"]


def test_the_default_name_is_the_sources(tmp_path):
    (tmp_path / "scan.v2").mkdir()
    sources = ("a/025_mug.glb", tmp_path / "scan.v2", "photos/cup/transforms.json")
    assert [default_name(source) for source in sources] == ["025_mug", "scan.v2", "cup"]
    with pytest.raises(WhatwhereError, match="name"):
        default_name([])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"name": "first"}, "already has"), ({"recipe": "paper"}, "one recipe"), ({"seconds": float("nan")}, "positive")],
)
def test_refusals_come_before_any_work(library, monkeypatch, options, message):
    monkeypatch.setattr(module, "lesson_from", None)
    with pytest.raises(WhatwhereError, match=message):
        library.teach("other.obj", **options)


def test_the_column_gets_only_the_time_that_reading_has_left(library, recipe, monkeypatch):
    clock, read = [0.0], module.lesson_from

    def slowly(source, **options):
        clock[0] += 20
        return read(source, **options)

    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(module, "lesson_from", slowly)
    library.teach("slow.obj", seconds=60)
    assert 30 < recipe.seconds[-1] < 40


@pytest.mark.parametrize(
    ("change", "outcomes"),
    [
        (lambda library: library.teach("new.obj", seed=2), [{"first": 1}, {"first": 1, "new": 2}]),
        (lambda library: library.teach("first.obj", seed=2, overwrite=True), [{"first": 1}, {"first": 2}]),
        (lambda library: library.rename("first", "First"), [{"first": 1}, {"First": 1}]),
    ],
)
def test_a_kill_at_any_moment_leaves_the_old_library_or_the_new(library, recipe, tmp_path, change, outcomes):
    # A copy holds no locks, so it is what a kill would leave.
    copies, rename = [], os.rename

    def copy():
        copies.append(Library(shutil.copytree(library.folder, tmp_path / f"killed-{len(copies)}")))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipe, "during", copy)
        patch.setattr(os, "rename", lambda *paths: (copy(), rename(*paths), copy()))
        change(library)
    found = [killed.ensemble().seeds for killed in copies]
    assert [found[0], found[-1]] == outcomes
    for killed, seeds in zip(copies, found, strict=True):
        assert seeds in outcomes
        killed.teach("later.obj", seed=3)
        assert killed.ensemble().seeds == seeds | {"later": 3}
        assert not leftovers(killed)


def test_an_interrupted_overwrite_keeps_the_old_object(library, recipe):
    def interrupt():
        raise KeyboardInterrupt

    recipe.during = interrupt
    with pytest.raises(KeyboardInterrupt):
        library.teach("first.obj", seed=2, overwrite=True)
    assert library.ensemble().seeds == {"first": 1}
    assert not leftovers(library)


def test_teachers_at_once_all_succeed_but_for_a_repeated_name(recipe, tmp_path):
    names = ["a", "b", "c", "c"]
    recipe.during = threading.Barrier(len(names), timeout=30).wait
    with ThreadPoolExecutor(len(names)) as pool:
        jobs = [pool.submit(Library(tmp_path / "new" / "library").teach, "mesh.obj", name) for name in names]
    (error,) = filter(None, (job.exception() for job in jobs))
    assert "already has an object 'c'" in str(error)
    assert Library(tmp_path / "new" / "library").names == ["a", "b", "c"]


def test_strays_are_ignored_and_never_deleted(library):
    strays = {"notes.txt": "", "photos/a.png": "", "app/config.json": "{", "model/model.safetensors": ""}
    for path, text in (strays | {"model/config.json": '{"format_version": 1, "recipe": "fast"}'}).items():
        (library.folder / path).parent.mkdir(exist_ok=True)
        (library.folder / path).write_text(text)
    before = files(library.folder)
    assert library.ensemble().seeds == {"first": 1}
    for name in ("notes.txt", "photos", "app", "model", "..", ".", "", str(library.folder)):
        with pytest.raises(WhatwhereError, match="has no object"):
            library.remove(name)
    with pytest.raises(WhatwhereError, match="in the way"):
        library.teach("photos.obj", overwrite=True)
    with pytest.raises(WhatwhereError, match="in the way"):
        library.rename("first", "model")
    assert files(library.folder) == before


def test_removing_a_link_keeps_its_target(library, tmp_path):
    other = Library(tmp_path / "other")
    other.folder.mkdir()
    (other.folder / "linked").symlink_to(library.entry("first").folder)
    assert other.names == ["linked"]
    other.remove("linked")
    assert (other.names, library.ensemble().seeds) == ([], {"first": 1})


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("{")])
def test_a_damaged_object_is_named_and_can_be_removed(library, file, harm):
    folder = library.teach("mesh.obj", "Hurt").folder
    library.ensemble()
    harm(folder / file)
    with pytest.raises(WhatwhereError, match="Cannot load 'Hurt'"):
        library.ensemble()
    library.teach("third.obj", seed=3)
    library.remove("Hurt")
    assert library.ensemble().seeds == {"first": 1, "third": 3}


def test_recipes_mixed_by_hand_are_refused(library, tmp_path):
    shutil.copytree(Library(tmp_path / "other").teach("a.obj", recipe="paper").folder, library.folder / "a")
    with pytest.raises(WhatwhereError, match="one recipe"):
        library.ensemble()


def test_the_ensemble_follows_the_folder_and_reads_only_what_changed(library, recipe):
    assert library.ensemble() is library.ensemble()
    other = Library(library.folder)
    other.teach("second.obj", seed=2)
    loads = recipe.loads
    assert library.ensemble().seeds == {"first": 1, "second": 2}
    assert recipe.loads == loads + 1
    other.teach("second.obj", seed=3, overwrite=True)
    other.rename("first", "old")
    assert library.ensemble().seeds == {"old": 1, "second": 3}
    other.remove("old")
    other.remove("second")
    with pytest.raises(WhatwhereError, match="has no objects"):
        library.ensemble()
