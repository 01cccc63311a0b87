"""The demo's page, and its overview picture."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from whatwhere.evaluation.evaluate import Scores
from whatwhere.report.page import Section, write_page
from whatwhere.report.pictures import Picture, depth_picture, forecast_pictures, overlay
from whatwhere.report.plots import overview
from whatwhere.report.scenes import Scene
from whatwhere.report.scores import score_rows

PAGE, OVERVIEW = "index.html", "overview.png"
OVERVIEW_SCENES = 3


def write_demo(out: Path, sections: Sequence[Section]) -> None:
    """Write the page, and its first figure as the overview."""
    out.mkdir(parents=True, exist_ok=True)
    write_page(out / PAGE, "whatwhere demo", sections)
    Image.fromarray(next(section.figure for section in sections if section.figure is not None)).save(out / OVERVIEW)


def discovery_sections(scenes: Sequence[Scene], scores: Scores) -> list[Section]:
    """Scenes are shown in the order given, not chosen by their looks."""
    return [
        Section(
            "What and where, from one image",
            "The model learned from video and camera poses, with no labels. These rooms were simulated just now. "
            "The shipped weights are a sample for such rooms: your own scenes need whatwhere train.",
            overview(scenes[:OVERVIEW_SCENES]),
        ),
        Section("Scores", "Against the simulator's truth, over all rooms of this demo.", table=score_rows(scores)),
        Section("Beside the truth", "Bright is near. Colours only tell objects apart.", grid=[*map(_beside, scenes)]),
        Section(
            "The next frame",
            "From two frames and the camera's next pose: pixels move with the camera and their objects, and a second "
            "network imagines what they uncover.",
            grid=[{"Image": each.image} | forecast_pictures(each.forecast, each.following) for each in scenes],
        ),
    ]


def _beside(scene: Scene) -> dict[str, Picture]:
    row = {"Image": scene.image, "Found objects": overlay(scene.image, scene.found.masks)}
    if scene.truth.instances is not None:
        row["True objects"] = overlay(scene.image, scene.truth.instances)
    row["Found depth"] = depth_picture(scene.depth, scene.truth.depth)
    if scene.truth.depth is not None:
        row["True depth"] = depth_picture(scene.truth.depth)
    return row
