import numpy as np
import torch

from whatwhere.discovery.motion import ObjectMotion
from whatwhere.discovery.percept import Percept
from whatwhere.discovery.search.align import align_motion
from whatwhere.geometry.camera import unproject
from whatwhere.sim.rooms import room_clip
from whatwhere.sim.settings import RoomSettings


def test_two_frames_give_the_velocity_of_objects_taken_to_be_at_rest():
    misses = []
    for index in range(6):
        (previous, current), (before, now) = room_clip(RoomSettings(frames=2, object_distance=(2.0, 4.0)), 9, index)
        masks = torch.from_numpy(now.instances == np.arange(4)[:, None, None]).float()
        depth, areas = torch.from_numpy(now.depth), masks[1:].sum((1, 2))
        positions = masks[1:].flatten(1) @ unproject(depth, current.camera).flatten(0, 1) / areas[:, None].clamp(min=1)
        zeros = torch.zeros(1, 3, 3)
        percept = Percept(masks[None], depth[None], zeros, positions[None], zeros, areas[None] > 0)
        T_camera_world = np.linalg.inv(current.T_world_camera)
        T_current_previous = torch.from_numpy(T_camera_world @ previous.T_world_camera)[None]
        rest = ObjectMotion(zeros, zeros, zeros)
        motion = align_motion(previous.load(), current.load(), percept, rest, T_current_previous, current.camera)
        for was, then in zip(before.objects, now.objects, strict=True):
            slot = then.id - 1
            if areas[slot] > 100:
                back = T_camera_world @ was.T_world_object @ np.linalg.inv(T_camera_world @ then.T_world_object)
                true = positions[slot].numpy() - (back @ [*positions[slot].tolist(), 1])[:3]
                misses.append(np.linalg.norm(motion.velocity[0, slot].numpy() - true) / np.linalg.norm(true))
    assert np.median(misses) < 0.5
