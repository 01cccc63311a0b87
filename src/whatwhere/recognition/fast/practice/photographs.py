"""Made-up objects as a real camera might show them: among others, glossy, blurred, and not quite as taught."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from whatwhere.geometry.camera import Camera
from whatwhere.geometry.viewpoints import look_at, sphere_directions, unit
from whatwhere.recognition.fast.practice.collage import Dice, backdrops, photographed, shrink
from whatwhere.recognition.fast.practice.objects import Picture, random_object, random_picture
from whatwhere.recognition.fast.practice.sprites import random_light
from whatwhere.recordings.observation import Observation
from whatwhere.recordings.recording import Recording
from whatwhere.render.renderer import Rendering, render
from whatwhere.render.scene import Instance, Light, Material, placed
from whatwhere.render.shapes import rectangle
from whatwhere.render.texture import Texture

Parts = Sequence[Instance]
TEACHING_VIEWS = 30
FLAWLESS = 0.3  # The share of photographs with none of a camera's faults.


@dataclass(frozen=True)
class Studio:
    """Light and gloss, which may or may not change between teaching and testing."""

    light: Light
    turntable: bool
    """Whether the light goes round with the camera."""
    gloss: float

    @classmethod
    def random(cls, rng: np.random.Generator, toward_camera: Float[np.ndarray, "3"]) -> "Studio":
        """Half of all objects are matt."""
        return cls(random_light(rng, toward_camera), rng.random() < 0.5, max(rng.uniform(-0.6, 0.6), 0.0))

    def shot(self, parts: Parts, camera: Camera, T_world_camera: np.ndarray) -> Rendering:
        """With a highlight on the object whose id is 1."""
        turn = Rotation.from_euler("z", math.atan2(T_world_camera[1, 3], T_world_camera[0, 3]) * self.turntable)
        x, y, z = turn.apply(self.light.position)
        seen = render(parts, camera, T_world_camera, replace(self.light, position=(x, y, z)))
        down, right = np.gradient(camera.rays().numpy() * seen.depth[..., None], axis=(0, 1))
        halfway = unit(unit(np.array([x, y, z]) @ T_world_camera[:3, :3]) - (0, 0, 1))
        glint = (unit(np.cross(down, right)) @ halfway).clip(0) ** 30 * (seen.instances == 1) * self.gloss
        return replace(seen, colour=seen.colour + cv2.blur(glint.astype(np.float32), (3, 3))[..., None])


def teaching_recording(parts: Parts, studio: Studio, rng: np.random.Generator) -> Recording:
    """Masked views of the upper side, with inexact poses and exposure."""
    side, distance = int(rng.integers(80, 130)), rng.uniform(3.5, 8)
    camera, error = Camera.from_fov(side, side, 2.2 * math.asin(1 / distance)), rng.uniform(0, 0.03)
    poses = look_at(sphere_directions(2 * TEACHING_VIEWS)[:TEACHING_VIEWS] * distance, np.zeros(3))
    ground, images, masks = rng.random(3), [], []
    for T in poses:
        T_true_told = np.eye(4)
        T_true_told[:3, :3] = Rotation.from_rotvec(rng.normal(0, error, 3)).as_matrix()
        seen = studio.shot(parts, camera, T_true_told @ T)
        colour = (seen.colour + (1 - seen.coverage[..., None]) * ground) * (1 + rng.normal(0, error))
        images.append((255 * (colour + rng.normal(0, 0.008, colour.shape))).clip(0, 255).astype(np.uint8))
        masks.append(seen.coverage > 0.5)
    return Recording.from_arrays(images, camera, poses, masks=masks)


def photograph(
    parts: Parts, studio: Studio | None, rng: np.random.Generator, tiles: Sequence[Picture], *, from_above: bool
) -> Observation:
    """The object's centre is the world's origin. With no studio, the light is new."""
    side, fov = int(rng.choice([64, 64, 96, 128, 160])), rng.uniform(0.4, 1.0)
    camera, direction = Camera.from_fov(side, side, fov), unit(rng.normal(size=3))
    direction[2] = abs(direction[2]) if from_above else direction[2]
    share = math.exp(rng.uniform(math.log(9 / side), 0.0) if rng.random() < 0.35 else rng.uniform(-1.1, 0.55))
    distance = max(math.hypot(1, 1 / (share * math.tan(fov / 2))), 1.3)
    aim = rng.normal(0, 0.2, 3) * max(1 / share - 0.8, 0.05)
    T = look_at(direction * distance, aim, rng.normal(size=3))

    scene, flawless = list(parts), rng.random() < FLAWLESS
    if rng.random() < 0.3:
        for _ in range(rng.integers(1, 3)):
            T_world_other = np.eye(4)
            T_world_other[:3, 3] = unit(rng.normal(size=3) * (1, 1, 0.2)) * rng.uniform(1.4, 2.4)
            scene += placed(random_object(rng, tiles), T_world_other, 2)
    if direction[2] > 0.2 and rng.random() < 0.4:
        floor = min(part.mesh.vertices[:, 2].min() for part in parts)
        cloth = Material(texture=Texture.from_image(random_picture(rng, tiles)), uv_scale=rng.uniform(0.1, 0.6))
        ground = rectangle((-6, -6, floor), (12, 0, 0), (0, 12, 0))
        scene.append(Instance(ground, material=cloth, id=0, casts_shadow=False))
    new = replace(Studio.random(rng, direction), turntable=False)
    seen = (studio or (replace(new, gloss=0.0) if flawless else new)).shot(scene, camera, T)

    dice = Dice(1, torch.device("cpu"))
    picture = torch.from_numpy(random_picture(rng, tiles)).permute(2, 0, 1)[None] / 255
    backdrop = shrink(backdrops(picture, dice, side, zoom=1.0)) * float(rng.random() > 0.15)
    image = torch.from_numpy(seen.colour).permute(2, 0, 1) + torch.from_numpy(1 - seen.coverage) * backdrop
    if studio is None and not flawless:
        image = photographed(image, dice, most_blur=0.9)
        image = image.lerp(torch.ones(1), max(rng.uniform(-0.3, 0.15), 0.0))  # Glare.
    elif not flawless:
        image = image + torch.randn_like(image) * 0.008
    pixels = (255 * image[0].clamp(0, 1)).round().byte().permute(1, 2, 0).contiguous().numpy()
    if studio is None and not flawless and rng.random() < 0.3:
        file = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])[1]
        pixels = np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))[..., ::-1].copy()
    return Observation(pixels, camera, T)
