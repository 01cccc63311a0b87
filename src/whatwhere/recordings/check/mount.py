"""Whether the poses are those of something else to which the camera is fixed at an angle."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from whatwhere.recordings.check.trial import MOST_UNEXPLAINED, Trial, is_clear, significance
from whatwhere.recordings.check.witnesses import Errors, Matches
from whatwhere.recordings.reading import Reading

FEWEST_PAIRS = 12  # Three free angles fit fewer by chance.
LEAST_ANGLE = math.radians(8)  # Calibration leaves less.
FIRST_STEP = 0.3  # Radians.
MOST_TRIES = 80
PREFERRED = 1.3  # By this factor a free angle must fit better than a listed mistake.


def mount_angle(trial: Trial, rival: Reading) -> float | None:
    """The turn from the poses' frame to the camera's, if one clearly explains the images, and better than `rival`."""
    matches = trial.witnesses[0]
    if not isinstance(matches, Matches) or sum(not pair.object_size for pair in matches.pairs) < FEWEST_PAIRS:
        return None
    motions = trial.rereader.motions(trial.given, matches.places)

    def errors(turn: np.ndarray) -> Errors:
        T_hand_camera = np.eye(4)
        T_hand_camera[:3, :3] = Rotation.from_rotvec(turn).as_matrix()
        return matches.errors(T_hand_camera.T @ motions @ T_hand_camera, 1.0)

    def cost(turn: np.ndarray) -> float:
        return float(np.log(errors(turn) + matches.noise).mean())

    def fitted(start: np.ndarray) -> np.ndarray:
        options = {"initial_simplex": start + FIRST_STEP * np.eye(4, 3), "maxfev": MOST_TRIES}
        return minimize(cost, start, method="Nelder-Mead", options=options).x

    right_angles = min(Rotation.create_group("O").as_rotvec(), key=cost)
    turn = min(map(fitted, np.unique([np.zeros(3), right_angles], axis=0)), key=cost)
    angle, left = float(Rotation.from_rotvec(turn).magnitude()), errors(turn)
    over_given, over_rival = (
        np.log((trial.errors(matches, reading) + matches.noise) / (left + matches.noise))
        for reading in (trial.given, rival)
    )
    explains = (left > matches.allowed(1.0)).mean() < MOST_UNEXPLAINED
    better = is_clear(*significance(over_given)) and np.nanmean(over_rival) > math.log(PREFERRED)
    return angle if angle > LEAST_ANGLE and explains and better else None
