"""A bag's camera poses: from tf, or from odometry or a pose topic joined to the camera by tf."""

from typing import Any

import numpy as np

from whatwhere.errors import WhatwhereError
from whatwhere.recordings.poses import StoredPoses
from whatwhere.recordings.reading import Axes, Reading
from whatwhere.recordings.ros.bag import Bag, Key, frame_of, stamp
from whatwhere.recordings.ros.tf import Chain, Link, ancestors, find_chain, follow

TF_TYPES = ("tf2_msgs/TFMessage", "tf/tfMessage")
POSE_TYPES = (  # The best first.
    "nav_msgs/Odometry",
    "geometry_msgs/PoseStamped",
    "geometry_msgs/PoseWithCovarianceStamped",
    "geometry_msgs/TransformStamped",
)
COMMANDS = ("goal", "initialpose", "target", "setpoint", "command", "desired")  # Where to go, not where it is.
SMOOTH_WORLD = "odom"  # It drifts, but unlike map it never jumps.


class Motion:
    """Gathers the messages that say where things are, then finds the camera among them."""

    def __init__(self, bag: Bag, reading: Reading) -> None:
        self._bag, self._reading = bag, reading
        self._tree: dict[str, Link] = {}
        self._tracks: dict[str, tuple[str, Link]] = {}
        candidates = [topic for kind in POSE_TYPES for topic in bag.topics(kind)]
        if (asked := reading.pose_topic) is None:
            self._pose_topics = [topic for topic in candidates if not any(word in topic for word in COMMANDS)]
        else:
            self._pose_topics = [topic for topic in candidates if frame_of(topic) == frame_of(asked)]
            if not self._pose_topics:
                raise WhatwhereError(f"{bag.path} has no poses on {asked}. It has: {', '.join(candidates) or 'none'}.")
        self.topics = [*bag.topics(*TF_TYPES), *self._pose_topics[:1]]

    def add(self, topic: str, key: Key, message: Any) -> None:
        """Take a message of one of `topics`."""
        if hasattr(message, "transforms"):
            for each in message.transforms:
                parent, child = frame_of(each.header.frame_id), frame_of(each.child_frame_id)
                if child not in self._tree:
                    label = f"{self._bag.path}, tf from {parent} to {child}"
                    self._tree[child] = Link(parent, label, static=topic.endswith("_static"))
                if (link := self._tree[child]).parent == parent:
                    link.add(stamp(each.header, key), each.transform.translation, each.transform.rotation)
            return
        if topic not in self._tracks:
            link = Link(frame_of(message.header.frame_id), f"{self._bag.path}, {topic}")
            self._tracks[topic] = frame_of(getattr(message, "child_frame_id", "")), link
        if hasattr(message, "transform"):
            position, rotation = message.transform.translation, message.transform.rotation
        else:
            pose = getattr(message.pose, "pose", message.pose)
            position, rotation = pose.position, pose.orientation
        self._tracks[topic][1].add(stamp(message.header, key), position, rotation)

    def camera_poses(self, image_frame: str, image_times: np.ndarray) -> tuple[StoredPoses | None, str]:
        """The poses, if there are any, and a sentence on where they came from."""
        reading = self._reading
        frame = frame_of(reading.camera_frame or image_frame)
        chain, said = (None, "") if reading.pose_topic else self._from_tf(frame)
        # An image's frame should be optical, but simulators often give the link's.
        optical = "optical" in frame or not frame.endswith(("link", "footprint"))
        if chain is None:
            if not self._tracks:
                moving = ", ".join(child for child, link in self._tree.items() if not link.is_still())
                hint = f" For --camera-frame, with --hand-eye, these move: {moving}." if moving else ""
                return None, f"Found no poses: no tf moves {frame!r}, and there is no odometry or pose topic.{hint}"
            ((topic, (body, link)),) = self._tracks.items()
            mount = find_chain(self._tree, body, frame) if body and reading.hand_eye is None else None
            chain, said = [(link, False), *(mount or [])], f"Took the poses from {topic}"
            if others := self._pose_topics[1:]:
                said += f" (--pose-topic can name {', '.join(others)})"
            if mount is None and reading.hand_eye is None:
                optical = "optical" in body
                said += ". Nothing joins them to the camera, so without --hand-eye they are taken as its own"
        axes: Axes = "opencv" if optical or reading.hand_eye is not None else "ros"
        if axes == "ros" and reading.camera_axes is None:
            said += ", with x forward and z up"
        times, matrices = follow(chain, image_times, reading)
        return StoredPoses(matrices, times, axes, quaternion_order="xyzw"), said + "."

    def _from_tf(self, frame: str) -> tuple[Chain | None, str]:
        asked, above = self._reading.world_frame, ancestors(self._tree, frame)
        world = frame_of(asked) if asked else SMOOTH_WORLD if SMOOTH_WORLD in above else above[-1]
        chain = find_chain(self._tree, world, frame)
        if chain is None:
            frames = sorted({*self._tree, *(link.parent for link in self._tree.values())})
            raise WhatwhereError(
                f"In {self._bag.path}, tf does not join {world!r} to {frame!r}. "
                f"For --world-frame and --camera-frame, its frames are: {', '.join(frames) or 'none'}."
            )
        # A driver publishes its camera's inner frames whether or not anything tracks it.
        still = all(link.is_still() for link, _ in chain)
        return (None if still and not asked else chain), f"Took the poses from tf, of {frame} in {world}"
