"""`memory`: peak memory of `train` and `segment` on a recording, and on ten times its frames."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cache import measured, simulated
from benchmarks.results import Figures, Options, target
from benchmarks.still import pets_start
from whatwhere.commands.train import LEARNING_FAILED

MOST_GROWTH = 1.5
VIDEO_FRAMES = 200
CLIPS = 250


def memory(options: Options) -> Figures:
    """A real video of 768x576 from a still camera, and simulated clips from one that moves."""
    videos = [pets_start(VIDEO_FRAMES, times) for times in (1, 10)]
    rooms = [simulated("rooms", CLIPS * times // (5 if options.quick else 1), options.seed) for times in (1, 10)]
    with TemporaryDirectory() as folder:
        model = Path(folder) / "model"

        def train(recording: Path, *more: str) -> float:
            arguments = (str(recording), f"--out={model}", "--minutes=0.5", "--overwrite", *more)
            return measured("train", *arguments, allowed=(0, LEARNING_FAILED))[1]

        def segment(video: Path) -> float:
            out = Path(folder) / video.name
            return measured("segment", str(video), f"--out={out}", f"--model={model}", "--track")[1]

        peaks = {
            "train": [train(recording) for recording in rooms],
            "train_still": [train(video, "--still-camera") for video in videos],
            "segment": [segment(video) for video in videos],
        }
    targets = {name: target(large / small, "<=", MOST_GROWTH) for name, (small, large) in peaks.items()}
    return {"gigabytes": peaks, "targets": targets}
