"""What the `workspace` benchmark's episodes share: the objects, the tables and the segmenter."""

from pathlib import Path

from benchmarks.cache import Training, cached_recording, source_hash, trained
from benchmarks.clutter import textured_tiles
from benchmarks.columns import ycb_mesh
from benchmarks.results import Options
from whatwhere.recordings.writer import write_clip
from whatwhere.sim.pushes import PushSettings, push_clip

KNOWN = ("002_master_chef_can", "003_cracker_box", "004_sugar_box", "005_tomato_soup_can", "006_mustard_bottle")
UNKNOWN = ("010_potted_meat_can", "011_banana", "021_bleach_cleanser", "025_mug", "035_power_drill")


def pushed_segmenter(options: Options) -> tuple[Path, Training]:
    """20 minutes on clips in which the known objects get pushed."""
    clips = 100 if options.quick else 1200

    def write(out: Path) -> None:
        objects = {name: ycb_mesh(name) for name in KNOWN}
        for index in range(clips):
            write_clip(out / f"clip_{index:05d}", push_clip(objects, PushSettings(), 0, index, textured_tiles())[0])

    recording = cached_recording(f"pushes-{clips}-{source_hash('whatwhere.sim.pushes')}", write)
    return trained(recording, minutes=1 if options.quick else 20)
