"""An explorer that cannot choose its views: it maps what a recording shows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.check.verdict import require_agreement
from whatwhere.recordings.observation import Observation
from whatwhere.recordings.recording import Recording
from whatwhere.workspace.explorer import Explorer
from whatwhere.workspace.scene_map import Exploration, Status, Step, posed


def watch(
    explorer: Explorer,
    recording: Recording,
    *,
    looks: int = 500,
    check: bool = True,
    on_look: Callable[[], None] = lambda: None,
) -> Exploration:
    """Observe up to `looks` frames, evenly spread. An explorer that learns then learns from those."""
    if len(recording.clips) != 1:
        raise WhatwhereError(
            f"The recording has {len(recording.clips)} clips, each with its own world frame. Explore one of them."
        )
    if looks < 1:
        raise WhatwhereError(f"An exploration needs at least one look, not {looks}.")
    frames = recording.clips[0].frames
    chosen = [frames[at] for at in np.linspace(0, len(frames) - 1, min(looks, len(frames))).round().astype(int)]
    if lacking := [frame for frame in chosen if frame.camera is None or frame.T_world_camera is None]:
        raise WhatwhereError(
            f"A map needs each frame's camera pose and intrinsics, and frame {lacking[0].name} lacks them. "
            "Give a format that has them, or --poses and --intrinsics."
        )
    if check:
        require_agreement(recording)
    steps = []
    for frame in chosen:
        seen = Observation(frame.load(), frame.camera, frame.T_world_camera)
        steps.append(Step.of(seen, explorer.observe(seen.image, *posed(seen)), "exploring"))
        on_look()
    learned = explorer.learn_unknown() if explorer.learns else []
    status: Status = "done"
    if explorer.sought is not None:
        status = "found" if explorer.map.named(explorer.sought) else "not-here"
    steps[-1] = replace(steps[-1], map=explorer.map, status=status)
    return Exploration(tuple(steps), status, explorer.reason, tuple(learned))
