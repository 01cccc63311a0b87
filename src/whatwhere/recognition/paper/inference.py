"""The ensemble of `paper` columns, and one episode of its perception: static after one look, embodied after more."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from whatwhere.errors import WhatwhereError
from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import turn_between, unit
from whatwhere.recognition.belief import Belief, Pose
from whatwhere.recognition.fixation import Fixation, Retina
from whatwhere.recognition.framing import in_view
from whatwhere.recognition.paper import planning
from whatwhere.recognition.paper.anchor import Anchor
from whatwhere.recognition.paper.column import Column
from whatwhere.recognition.paper.network import Gaussian, Images, as_images, squared_error
from whatwhere.recognition.paper.views import CAMERA, STRAIGHT_AHEAD, actions, as_bytes, on_black
from whatwhere.recognition.paper.voting import OTHER_VOTE, add_votes, identity_belief, is_settled
from whatwhere.recordings.observation import Observation

MOST_IMAGINERS = 3  # Columns that imagine each move...
PLAUSIBLE = 0.25  # ...if they have this share of the leading column's votes.
SLIGHT_TURN = math.radians(2)  # A camera this near to upright and centred is taken as it is.
SAME_PLACE = 1e-6  # Of a column's longest range.
ROLLS = np.linspace(0, math.pi, 37)


class Ensemble:
    """Columns that vote on what they see."""

    moves = 1000

    def __init__(self, columns: Mapping[str, Column]) -> None:
        if not columns:
            raise WhatwhereError("There are no objects to recognise. Teach one first.")
        self.names, self.columns = tuple(columns), tuple(columns.values())
        self.device = self.columns[0].device

    def begin(self, seed: int = 0) -> "PaperInference":
        """Start an episode."""
        return PaperInference(self, seed)

    def images(self, retina: Retina, fixations: list[Fixation]) -> Images:
        """What the paper's camera would see at each fixation."""
        return as_images(torch.from_numpy(np.stack([on_black(retina, each) for each in fixations])).to(self.device))

    def encode(self, image: Float[Tensor, "1 3 64 64"]) -> tuple[Gaussian, Float[Tensor, "k"]]:
        """Each column's belief over the viewpoint, and its vote."""
        beliefs, logits = zip(*(column.network.encoder(image) for column in self.columns), strict=True)
        stacked = Gaussian(
            torch.cat([each.mean for each in beliefs]), torch.cat([each.log_variance for each in beliefs])
        )
        return stacked, torch.cat(logits).sigmoid()


@dataclass(frozen=True, eq=False)
class _Look:
    T_world_virtual: Pose
    posteriors: Gaussian  # One for each column.


@dataclass(frozen=True, eq=False)
class _Goal:
    column: int
    image: Float[Tensor, "1 3 64 64"]  # As the column reconstructs it, so that the decoder's faults cancel.
    roll_surprises: Float[np.ndarray, "rolls"]  # Of the goal itself, seen with each of `ROLLS`.


class PaperInference:
    """The `Inference` of the paper's agent. Its beliefs have no poses, because its where-stream is implicit."""

    def __init__(self, ensemble: Ensemble, seed: int) -> None:
        self._ensemble, self._seed = ensemble, seed
        self._concentrations = torch.zeros(len(ensemble.columns) + 1, device=ensemble.device)
        self._looks: list[_Look] = []
        self._goal: _Goal | None = None
        self._goal_pose: Pose | None = None

    def observe(self, observation: Observation) -> Belief:
        """Add one look's votes."""
        assert observation.T_world_camera is not None
        fixation, image = self._fixate(Retina(observation), observation.T_world_camera)
        posteriors, votes = self._ensemble.encode(image)
        self._looks.append(_Look(observation.T_world_camera @ fixation.T_camera_virtual, posteriors))
        self._concentrations, self._goal_pose = add_votes(self._concentrations, votes), None
        shares = identity_belief(self._concentrations.double()).tolist()
        probabilities = dict(zip((*self._ensemble.names, None), shares, strict=True))
        name = max(probabilities, key=probabilities.__getitem__)
        return Belief(name, probabilities[name], probabilities, sure=is_settled(self._concentrations))

    def prefer(self, goal: Observation) -> tuple[str, ...]:
        """Prefer this image, if a column votes for it."""
        ensemble, self._goal, self._goal_pose = self._ensemble, None, None
        rolled = ensemble.images(Retina(goal), [STRAIGHT_AHEAD.rolled(angle) for angle in ROLLS])
        posteriors, votes = ensemble.encode(rolled[:1])
        if votes.max() < OTHER_VOTE:
            return ()
        index = int(votes.argmax())
        image = ensemble.columns[index].network.decoder(posteriors.mean[index, None])
        self._goal = _Goal(index, image, planning.surprise(rolled, rolled[:1]).cpu().numpy())
        return (ensemble.names[index],)

    def focus(self) -> tuple[Float[np.ndarray, "3"], float]:
        """The object's centre, and a range in the middle of those that its column learned from."""
        column = self._ensemble.columns[self._subject()]
        return self._anchor().centre, math.sqrt(column.near * column.far)

    def goal_pose(self) -> Pose | None:
        """The best of staying put and of 1,000 sampled views that face the object with no roll, as in the paper."""
        if self._goal is not None and self._looks and self._goal_pose is None:
            column, anchor = self._ensemble.columns[self._goal.column], self._anchor()
            rng, count = np.random.default_rng([self._seed, len(self._looks)]), self._ensemble.moves
            offsets = unit(rng.normal(size=(count, 3))) * rng.uniform(column.near, column.far, (count, 1))
            views = np.concatenate([self._looks[-1].T_world_virtual[None], anchor.facing(anchor.centre + offsets)])
            self._goal_pose = views[self.expected_free_energy(views).argmin()]
        return self._goal_pose

    def expected_free_energy(self, T_world_camera: Float[np.ndarray, "n 4 4"]) -> Float[np.ndarray, "n"]:
        """The mean over the plausible objects, by their probability. With a goal, of its object alone."""
        if not len(T_world_camera):
            return np.zeros(0)
        networks, goal = [column.network for column in self._ensemble.columns], self._goal
        T_world_virtual, stays = self._virtual(T_world_camera)
        total = np.zeros(len(T_world_camera))
        for index, weight in self._imaginers().items():
            predicted, image = self._predict(index, T_world_virtual, stays), None if goal is None else goal.image
            energy = planning.expected_free_energy(networks, index, predicted, stays, self._concentrations, image)
            total += weight * energy.cpu().numpy()
        if goal is not None:
            # Columns imagine only upright views. A turn away from one costs what it would in the goal image.
            total += np.interp(turn_between(T_world_camera, T_world_virtual), ROLLS, goal.roll_surprises)
        return total

    def imagine(self, T_world_camera: Pose, camera: Camera) -> UInt8[np.ndarray, "h w 3"]:
        """The decoder's upright view from that place, as this camera would see it."""
        index, (T_world_virtual, stays) = self._subject(), self._virtual(T_world_camera[None])
        image = self._ensemble.columns[index].network.decoder(self._predict(index, T_world_virtual, stays).mean)[0]
        R_virtual_camera = T_world_virtual[0, :3, :3].T @ T_world_camera[:3, :3]
        rays = camera.rays().numpy() @ R_virtual_camera.T
        # OpenCV counts from the first pixel's centre. Rays that point backwards fall outside the image.
        pixels = np.where(rays[..., 2:] > 1e-3, rays[..., :2] / np.maximum(rays[..., 2:], 1e-3), 1e2)
        pixels = (pixels * CAMERA.fx + CAMERA.cx - 0.5).astype(np.float32)
        picture = as_bytes(image.permute(1, 2, 0).cpu().numpy())
        return cv2.remap(np.ascontiguousarray(picture), pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR)

    def _fixate(self, retina: Retina, T_world_camera: Pose) -> tuple[Fixation, Images]:
        """Straight ahead, or turned to be centred and upright if the column then explains the image better."""
        fixations = [STRAIGHT_AHEAD]
        if self._looks:
            turn = T_world_camera[:3, :3].T @ self._anchor().facing(T_world_camera[:3, 3])[:3, :3]
            in_frame = in_view(turn[None, :, 2], np.eye(4)[None], retina.camera).item()
            if in_frame and turn_between(turn, np.eye(3)) > SLIGHT_TURN:
                fixations.append(Fixation(turn, STRAIGHT_AHEAD.spread))
        images, best = self._ensemble.images(retina, fixations), 0
        if len(fixations) > 1:
            network = self._ensemble.columns[self._subject()].network
            best = int(squared_error(network.decoder(network.encoder(images)[0].mean), images).argmin())
        return fixations[best], images[best, None]

    def _subject(self) -> int:
        """The column of the goal, or else the one with the most votes."""
        if not self._looks:
            raise WhatwhereError("The agent has seen nothing yet. Call observe first.")
        return int(self._concentrations[:-1].argmax()) if self._goal is None else self._goal.column

    def _imaginers(self) -> dict[int, float]:
        """The columns that imagine the moves, with their weights. "Other" has nothing to imagine with."""
        votes = self._concentrations[:-1].cpu().numpy().astype(np.float64)
        if self._goal is not None or not votes.any():
            return {self._subject(): 1.0}
        chosen = [int(i) for i in np.argsort(-votes)[:MOST_IMAGINERS] if votes[i] >= PLAUSIBLE * votes.max()]
        return {index: votes[index] / votes[chosen].sum() for index in chosen}

    def _anchor(self) -> Anchor:
        index = self._subject()
        column, codes = (
            self._ensemble.columns[index],
            torch.stack([look.posteriors.mean[index] for look in self._looks]),
        )
        log_ranges, elevations = column.network.readout(codes).cpu().numpy().astype(np.float64).T
        ranges = np.exp(log_ranges.clip(math.log(column.near / column.far), 0)) * column.far
        poses = [look.T_world_virtual for look in self._looks]
        return Anchor.fit(poses, ranges, elevations.clip(-math.pi / 2, math.pi / 2))

    def _virtual(
        self, T_world_camera: Float[np.ndarray, "n 4 4"]
    ) -> tuple[Float[np.ndarray, "n 4 4"], Bool[Tensor, "n"]]:
        """The upright view from each camera's place, and whether that place is the last look's."""
        far, last = self._ensemble.columns[self._subject()].far, self._looks[-1].T_world_virtual
        stays = np.linalg.norm(T_world_camera[:, :3, 3] - last[:3, 3], axis=1) < SAME_PLACE * far
        upright = np.where(stays[:, None, None], last, self._anchor().facing(T_world_camera[:, :3, 3]))
        return upright, torch.from_numpy(stays).to(self._ensemble.device)

    def _predict(self, index: int, T_world_virtual: Float[np.ndarray, "n 4 4"], stays: Bool[Tensor, "n"]) -> Gaussian:
        """One column's belief over each viewpoint. Staying put bypasses the transition model, as in training."""
        column, look = self._ensemble.columns[index], self._looks[-1]
        moves = actions(torch.from_numpy(look.T_world_virtual), torch.from_numpy(T_world_virtual), column.far)
        now, still = look.posteriors[index], stays[:, None]
        moved = planning.predict(column.network, now, moves.to(column.device))
        return Gaussian(now.mean.where(still, moved.mean), now.log_variance.where(still, moved.log_variance))
