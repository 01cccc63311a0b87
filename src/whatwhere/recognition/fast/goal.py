"""A goal image, and the camera pose from which the attended object would look like it."""

from dataclasses import dataclass

import numpy as np

from whatwhere.geometry.viewpoints import turn_between
from whatwhere.recognition.belief import Pose
from whatwhere.recognition.fast.proposals import TemplateIndex
from whatwhere.recognition.fast.scanning import Finding, scan
from whatwhere.recognition.fast.sightings import THOROUGH, Sighting
from whatwhere.recognition.fast.track import Track
from whatwhere.recognition.fixation import Retina
from whatwhere.recordings.observation import Observation

LOOKALIKE_NATS = 6.0  # An object whose account of the goal is this little worse may be the one meant.
TWIN_NATS = 1.5  # Likewise for a pose.


@dataclass(frozen=True, eq=False)
class Goal:
    """The same column reads the goal and the looks, so that its bias cancels as the two converge."""

    finding: Finding

    @classmethod
    def read(cls, index: TemplateIndex, image: Observation) -> "Goal | None":
        """None if it shows no known object."""
        known = [finding for finding in scan(index, Retina(image), [], THOROUGH) if finding.odds > 0]
        return cls(max(known, key=lambda finding: finding.odds)) if known else None

    @property
    def names(self) -> tuple[str, ...]:
        """Of the objects that it may show, the likeliest first."""
        sightings = self.finding.sightings
        return tuple(dict.fromkeys(each.name for each in sightings if each.nats_behind(sightings[0]) < LOOKALIKE_NATS))

    def pose(self, track: Track) -> Pose | None:
        """`T_world_camera`, from the last look's own fit. Of poses that look alike, the nearest."""
        look, best = track.looks[-1], track.best
        if best.name not in self.names:
            return None
        now = best.sightings[look].pose
        accounts = [each for each in self.finding.sightings if each.name == best.name]
        # A symmetric object looks like the goal from poses that no list holds, so the present turn is tried too.
        start = accounts[0].pose.copy()
        start[:3, :3] = now[:3, :3]
        accounts.append(Sighting.fitted(best.name, best.column, start, self.finding.target, THOROUGH.last_stage))
        top = max(accounts, key=lambda each: each.merit)
        nearest = min((a for a in accounts if a.nats_behind(top) < TWIN_NATS), key=lambda a: turn_between(a.pose, now))
        return look.T_world_camera @ now @ np.linalg.inv(nearest.pose)
