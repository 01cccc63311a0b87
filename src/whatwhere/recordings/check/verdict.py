"""The check as a whole, and what it tells the user."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.check.jumps import Jumps, find_jumps
from whatwhere.recordings.check.matching import STILL_PIXELS
from whatwhere.recordings.check.mends import MISTAKES, Rereader, advice, arguments, changes
from whatwhere.recordings.check.mount import mount_angle
from whatwhere.recordings.check.pairs import Matcher, Pair, Place, is_posed, poses_stand, spread
from whatwhere.recordings.check.trial import FEWEST_PAIRS, Trial
from whatwhere.recordings.check.witnesses import Matches, Outlines, Witness
from whatwhere.recordings.clip import Clip
from whatwhere.recordings.recording import Reading, Recording

MOST_FRAMES = 20_000  # Whose poses are looked at.
STRETCH = 200  # Consecutive frames, of a recording that has more.
MOSTLY, HARDLY = 0.7, 0.1  # Shares of the pairs.
SPARSE_TURN, NEARLY_ALL = math.radians(12), 0.85  # From one photograph to the next, and a share of the pairs.
MOST_JUMPS = 0.1  # Of the steps, which learning gets over.
MOST_NAMES = 12
PARALLAX_PIXELS = 1.0

NO_INTRINSICS = "The recording has no intrinsics. Give --intrinsics or --fov-degrees."
NO_POSES = "The recording has no camera poses. Give --poses, or train with --still-camera if the camera stood still."
CANNOT_TELL = (
    "Cannot tell whether the poses are right: too few frames share points that move, or masks of a whole object."
)
STANDS = "The camera stands still, so depth cannot be learned and the intrinsics cannot be checked."
ONLY_TURNS = "The camera only turns, or moves too little for its distance from things, so depth cannot be learned."
STILL_POSES = "The poses say that the camera stands still, but the images move. They may be stale, or another link's."
STILL_IMAGES = (
    "The poses say that the camera moves, but most of each image stands still. For a fixed camera, train with "
    "--still-camera. For an object on a turntable, give --masks. If positions are not in metres, give --pose-scale."
)
TURNED_MOUNT = (
    "The poses do not explain the images, but would if the camera were turned by about {:.0f} degrees. They may be a "
    "hand's or a base's: give the camera's pose in that frame with --hand-eye."
)
OTHER_CAUSES = (
    "No single convention, focal length or shift mends that. The poses may be a hand's or a base's and not the "
    "camera's (--hand-eye), on another clock (--time-shift), or from another run; or the lens may need --distortion."
)


@dataclass(frozen=True, eq=False)
class Verdict:
    """What `check` found."""

    frames: int
    problems: Sequence[str] = ()
    notices: Sequence[str] = ()
    """What the user should know, although it is no fault."""
    conclusive: bool = False
    """Whether the images could show anything."""
    mended: Reading | None = None
    """The options to open the recording with, if others than the given ones explain the images."""
    outliers: Sequence[str] = ()
    """The frames at which the poses jump."""
    learnable: bool = True
    """False if the poses as a whole contradict the images."""
    trial: Trial | None = field(default=None, repr=False)
    """The measurements."""

    @property
    def ok(self) -> bool:
        """Whether there is no problem."""
        return not self.problems

    @property
    def summary(self) -> str:
        """In one sentence."""
        if not self.ok:
            return f"Not OK: found a problem in {self.frames} frames."
        if not self.conclusive:
            return f"OK: nothing in {self.frames} frames contradicts the poses."
        error = "" if (pixels := self.error_pixels()) is None else f", to {pixels} pixels"
        return f"OK: the poses and intrinsics of {self.frames} frames explain the images{error}."

    def error_pixels(self, reading: Reading | None = None) -> float | None:
        """The median pair's error, as given or under another reading, at the size at which images were matched."""
        if self.trial is None:
            return None
        errors = self.trial.errors(self.trial.witnesses[0], reading or self.trial.given)
        return round(float(np.nanmedian(errors)), 2) if np.isfinite(errors).any() else None

    def to_json(self) -> dict[str, Any]:
        """As `whatwhere check --json` prints it."""
        return {
            "frames": self.frames,
            "ok": self.ok,
            "problems": list(self.problems),
            "notices": list(self.notices),
            "conclusive": self.conclusive,
            "options": self.mended and arguments(self.mended),
            "outliers": list(self.outliers),
            "pairs": sum(len(witness.places) for witness in self.trial.witnesses) if self.trial else 0,
            "error_pixels": self.error_pixels(),
            "mended_error_pixels": self.mended and self.error_pixels(self.mended),
        }


def check(recording: Recording | str | Path, reading: Reading | None = None) -> Verdict:
    """Do the poses and intrinsics explain the images? `reading` is for opening a path."""
    if not isinstance(recording, Recording):
        recording = Recording.open(recording, reading)
    reading = reading or recording.reading
    clips, verdict = recording.clips, Verdict(recording.frame_count)
    frames = {place: clips[place.clip].frames[place.frame] for place in _places(clips)}
    if not (posed := [place for place, frame in frames.items() if is_posed(frame)]):
        no_poses = all(frame.T_world_camera is None for frame in frames.values())
        no_intrinsics = not no_poses or all(frame.camera is None for frame in frames.values())
        return replace(verdict, problems=[NO_POSES] * no_poses + [NO_INTRINSICS] * no_intrinsics)

    matcher = Matcher(clips)
    pairs = matcher.sample(posed)
    moving = [pair for pair in pairs if not pair.standing]
    candidates: list[Witness] = [Outlines.of(clips, posed)]
    # Among many pairs that stand or do not match, the one or two that are left are likely to be accidents.
    if len(moving) >= max(1, min(FEWEST_PAIRS, len(posed) - 1), HARDLY * len(pairs)):
        candidates.insert(0, Matches(moving))
    if witnesses := [witness for witness in candidates if witness.places]:
        places = [ends for witness in witnesses for ends in witness.places]
        verdict = _judged(verdict, Trial(witnesses, Rereader(clips, reading or Reading(), places)), clips, moving)
    if verdict.ok and not verdict.conclusive:
        stands = len(moving) < (1 - MOSTLY) * len(pairs)
        verdict = replace(verdict, notices=[STANDS if stands else CANNOT_TELL], conclusive=stands)
    if len(posed) < len(frames):
        unposed = f"{len(frames) - len(posed)} of {len(frames)} frames have no pose or no intrinsics."
        verdict = replace(verdict, notices=[*verdict.notices, unposed])
    return _with_jumps(verdict, find_jumps(clips, posed, matcher), clips) if verdict.ok else verdict


def require_agreement(recording: Recording) -> None:
    """Raise `WhatwhereError` with the diagnosis if the images contradict the poses or intrinsics.

    A few jumps are only logged, and poses or intrinsics that are absent are left to the caller.
    """
    verdict = check(recording)
    if not verdict.learnable:
        after = "`whatwhere check --out DIR` draws the evidence, and --no-check (check=False) goes on regardless."
        raise WhatwhereError(" ".join([*verdict.problems, after]))
    if verdict.outliers:
        logging.getLogger(__name__).warning(" ".join(verdict.problems))


def frame_label(clips: Sequence[Clip], place: Place) -> str:
    """A frame's name, with its clip's if there are several."""
    name = clips[place.clip].frames[place.frame].name
    return f"{clips[place.clip].name}/{name}" if len(clips) > 1 else name


def _places(clips: Sequence[Clip]) -> list[Place]:
    """Every frame, or stretches spread over a long recording."""
    stretches = [
        (index, range(start, min(start + STRETCH, len(clip.frames))))
        for index, clip in enumerate(clips)
        for start in range(0, len(clip.frames), STRETCH)
    ]
    share = MOST_FRAMES / max(1, sum(len(frames) for _, frames in stretches))
    kept = (stretches[index] for index in spread(len(stretches), int(share * len(stretches))))
    return [Place(clip, frame) for clip, frames in kept for frame in frames]


def _judged(verdict: Verdict, trial: Trial, clips: Sequence[Clip], pairs: Sequence[Pair]) -> Verdict:
    given, best = trial.given, trial.best()
    verdict = replace(verdict, trial=trial, conclusive=trial.unexplained(given) is not None)
    refuted = trial.refuted(given)

    def failed(problem: str, mended: Reading | None = None) -> Verdict:
        return replace(verdict, problems=[problem], mended=mended, conclusive=True, learnable=False)

    def mostly(facts: Sequence[bool]) -> bool:
        return len(facts) > 0 and bool(np.mean(facts) > MOSTLY)

    unmasked = [pair for pair in pairs if not pair.object_size]
    frozen = mostly([pair.travel < STILL_PIXELS for pair in unmasked])
    if frozen or (refuted and not trial.is_clearly_better(best) and mostly([p.still_share > 0.5 for p in unmasked])):
        return failed(STILL_IMAGES)
    if (angle := mount_angle(trial, best)) is not None:
        return failed(TURNED_MOUNT.format(math.degrees(angle)))
    before, after = verdict.error_pixels(), verdict.error_pixels(best)
    if trial.is_clearly_better(best) or (refuted and trial.mends(best)):
        mistakes = ", and ".join(MISTAKES[option] for option in changes(given, best))
        evidence = f"That takes the error from {before} to {after} pixels."
        return failed(
            f"The poses do not explain the images. It seems that {mistakes}: {advice(given, best)}. {evidence}", best
        )
    if refuted:
        ends = [[clips[clip].frames[frame] for clip, frame in places] for places in trial.witnesses[0].places]
        if all(poses_stand(*frames) for frames in ends):
            return failed(STILL_POSES)
        # Between views far apart, a repeating pattern matches itself in the wrong place. Wrong poses explain no pair.
        sparse = len(unmasked) > 0 and np.median([pair.step_turn for pair in unmasked]) > SPARSE_TURN
        if sparse and ((trial.unexplained(given) or 0.0) < NEARLY_ALL or len(unmasked) < 2 * FEWEST_PAIRS):
            return replace(verdict, conclusive=False)
        share = f"{trial.unexplained(given):.0%} of the pairs of frames are off by more than pose noise accounts for"
        return failed(f"The poses do not explain the images: {share}. {OTHER_CAUSES}")
    if isinstance(matches := trial.witnesses[0], Matches) and verdict.conclusive:
        parallax = matches.parallax(trial.rereader.motions(given, matches.places))
        if (parallax < trial.errors(matches, given) + PARALLAX_PIXELS).mean() > 1 - HARDLY:
            return replace(verdict, notices=[ONLY_TURNS])
    return verdict


def _with_jumps(verdict: Verdict, jumps: Jumps, clips: Sequence[Clip]) -> Verdict:
    outliers, breaks = ([frame_label(clips, place) for place in places] for places in (jumps.outliers, jumps.breaks))

    def listed(names: list[str]) -> str:
        return ", ".join(names[:MOST_NAMES]) + (f" and {len(names) - MOST_NAMES} more" if names[MOST_NAMES:] else "")

    problems = []
    if outliers:
        problems.append(f"The poses jump, while the images do not, at {listed(outliers)}. Remove those frames.")
    if breaks:
        problems.append(f"The poses jump and go on from elsewhere at {listed(breaks)}. Begin a new clip there.")
    if problems and jumps.untested:
        problems.append(f"{jumps.untested} more steps of the poses are as sudden, and were not compared with images.")
    return replace(verdict, problems=problems, outliers=outliers + breaks, learnable=jumps.share <= MOST_JUMPS)
