"""An exploration's report, and its sections of the demo's page."""

from pathlib import Path

from whatwhere.report.exploration_figures import UNITS, exploration_overview, looks_picture, map_picture
from whatwhere.report.exploration_shapes import spread
from whatwhere.report.page import Section, write_page
from whatwhere.report.words import lengths, printable, shown_name, uncertainty
from whatwhere.workspace.scene_map import Exploration, MappedObject

__all__ = ["exploration_overview", "exploration_sections", "write_exploration_report"]

MOST_LOOKS = 12
INVENTORY = (
    "Lengths are in the frame and the unit of the camera's poses. The uncertainty is one standard deviation of the "
    "position and of the turn, each in its worst direction."
)


def write_exploration_report(path: Path, exploration: Exploration, *, source: str) -> None:
    """One page with the outcome, the inventory, the map from above and some looks. `source` is what was explored."""
    shown, count = spread(len(exploration.steps), MOST_LOOKS), len(exploration.steps)
    sections = [
        Section("Outcome", table=[("Explored", printable(source)), *_outcome(exploration)]),
        _inventory(exploration),
        Section(
            "The map from above",
            "The camera's path is numbered by look, and each wedge points where it looked. The support is drawn pale.",
            map_picture(exploration),
        ),
        Section(
            "Looks" if len(shown) == count else f"{len(shown)} of the {count} looks",
            "Each shows the map as it was then. What lies outside its boxes is muted. A dashed box is unknown, and a "
            "faint one is remembered but was not seen in that look. The view command shows every look in 3D.",
            looks_picture(exploration, shown),
        ),
    ]
    write_page(path, "whatwhere exploration", sections)


def exploration_sections(exploration: Exploration, *, units: str = UNITS) -> list[Section]:
    """The overview figure with the outcome, and then the inventory."""
    return [
        Section(
            "Exploring a table",
            "From colour images and the camera's poses alone, the explorer finds the objects, names those that it "
            "knows, and keeps them in one map. Each look is drawn with what was believed after it.",
            exploration_overview(exploration, units=units),
            table=_outcome(exploration),
        ),
        _inventory(exploration),
    ]


def _outcome(exploration: Exploration) -> list[tuple[str, str]]:
    scene = exploration.map
    rows = [
        (f"Status after look {len(exploration.steps)}", exploration.status),
        ("Reason", printable(exploration.reason)),
        ("Objects", f"{len(scene.objects)}, of which {len(scene.named(None))} unknown" if scene.objects else "0"),
        *(("Learned", shown_name(name)) for name in exploration.learned),
    ]
    return [(title, value) for title, value in rows if value]


def _inventory(exploration: Exploration) -> Section:
    objects = sorted(exploration.map.objects, key=lambda each: each.id)
    return Section("Inventory", INVENTORY if objects else "No object was found.", records=[*map(_record, objects)])


def _record(mapped: MappedObject) -> dict[str, str]:
    return {
        "Id": f"#{mapped.id}",
        "Name": shown_name(mapped.name),
        "Confidence": f"{mapped.confidence:.1%}",
        "Position": lengths(mapped.position, mapped),
        "Uncertainty": uncertainty(mapped),
        "Size": lengths(mapped.size, mapped, " \N{MULTIPLICATION SIGN} "),
        "Looks": str(mapped.looks),
    }
