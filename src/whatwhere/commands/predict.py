"""`whatwhere predict`."""

from dataclasses import asdict, dataclass
from pathlib import Path

from tyro.conf import Positional

from whatwhere.commands.console import counted, progress, say
from whatwhere.commands.reading import AS_STORED, ReadingOptions, open_recording
from whatwhere.errors import WhatwhereError

SUFFIXES = (".next.png", ".warped.png", ".imagined.png", ".flow.npy", ".flow.png", ".masks.png", ".json")


@dataclass(frozen=True)
class Predict:
    """Predict each frame from those before it, with optical flow and each object's velocity."""

    recording: Positional[Path]
    """A recording with camera poses."""
    out: Path
    """Gets STEM.next.png, STEM.flow.npy, STEM.json and more for each frame but a clip's first and last."""
    model: Path | None = None
    """A folder that `train` wrote. The default is a sample that knows only the built-in rooms."""
    no_align: bool = False
    """Use the network's motion as it is, without polishing it on the two given frames."""
    overwrite: bool = False
    """Replace earlier results. Inputs are never replaced."""
    reading: ReadingOptions = AS_STORED

    def run(self) -> int:
        from whatwhere.commands import files
        from whatwhere.discovery.predictor import Predictor, pose_of
        from whatwhere.exports.stored import stored_flow, stored_picture, stored_segmentation
        from whatwhere.report.pictures import flow_picture

        recording = open_recording(self.recording, self.reading)
        clips = [clip for clip in recording.clips if len(clip.frames) >= 3]
        if not clips:
            raise WhatwhereError(f"{self.recording} is too short: prediction needs a clip of three frames or more.")
        total = len([pose_of(frame) for clip in clips for frame in clip.frames]) - 2 * len(clips)
        files.check_results(self.recording, recording, self.out, SUFFIXES, overwrite=self.overwrite)
        predictor = Predictor(files.open_segmenter(self.model), align=not self.no_align)
        with progress("Predicting", total) as advance:
            for clip in clips:
                for cue in predictor.cues(clip, range(2, len(clip.frames))):
                    forecast = predictor.forecast(cue.seen, cue.T_world_next, ahead=cue.ahead)
                    frame, following = clip.frames[cue.index - 1 : cue.index + 1]
                    path = {end: files.result_path(self.out, clip, frame, end) for end in SUFFIXES}
                    found = stored_segmentation(forecast.segmentation, frame.lens)
                    flow = stored_flow(forecast.flow, frame.lens)
                    files.write_png(path[".next.png"], stored_picture(forecast.image, frame.lens))
                    files.write_png(path[".warped.png"], stored_picture(forecast.warped, frame.lens))
                    files.write_png(path[".imagined.png"], stored_picture(forecast.imagined, frame.lens))
                    files.write_array(path[".flow.npy"], flow)
                    files.write_png(path[".flow.png"], flow_picture(flow))
                    files.write_masks(path[".masks.png"], found)
                    motions = {moving.id: asdict(moving) for moving in forecast.objects}
                    listing = {
                        "previous": clip.frames[cue.earlier].name,
                        "next": following.name,
                        "time_unit": forecast.time_unit,
                        "objects": [files.object_json(each) | motions[each.id] for each in found.objects],
                    }
                    files.write_json(path[".json"], listing)
                    advance()
        say(f"Wrote {counted(total, 'prediction')} to {self.out}.")
        return 0
