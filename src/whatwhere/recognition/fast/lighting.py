"""Light a drawing so that it matches a patch: smooth shading over the normals, a grey veil, and a white balance."""

import math

import numpy as np
from jaxtyping import Float32, Float64
from numba import njit

from whatwhere.geometry.kernels import inner, kernel, solve
from whatwhere.recognition.fast.splatting import COLOUR, COVERAGE, NORMAL, f32
from whatwhere.render.raster import dot

SEEN, MASK, BACKDROP, SPREAD = 0, 3, 4, 7  # Where each begins among a patch's channels.
TERMS = 9
SHADING_PIXELS = 1500
# What shading costs, against the data's weight of 1, for each term: constant, linear and quadratic in the normal.
STIFFNESS = (1e-6, 2e-3, 2e-3, 4e-3, 1e-2, 1e-2, 1e-2, 1e-2, 1e-2)
VEIL_STIFFNESS, VEIL_RANGE = 0.03, (-0.03, 0.2)  # Sheen, glare and a camera's black level add grey to every colour.
DARKEST_SHADE, MOST_CAST = 0.1, 0.25
CAST_STIFFNESS = 0.03


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _terms(drawing: Float32[np.ndarray, "h w 8"], y: int, x: int) -> tuple:
    nx, ny, nz = drawing[y, x, NORMAL], drawing[y, x, NORMAL + 1], drawing[y, x, NORMAL + 2] + f32(0.7)
    return f32(1), nx, ny, nz, nx * nx - ny * ny, f32(2) * nx * ny, f32(2) * nx * nz, f32(2) * ny * nz, nz * nz


@inner
def _shading(drawing: Float32[np.ndarray, "h w 8"], patch: Float32[np.ndarray, "h w 8"]) -> Float64[np.ndarray, "10"]:
    """The least-squares terms and the veil, from every pixel of a small patch or an even share of a large one."""
    height, width = patch.shape[:2]
    step = 1 + height * width // SHADING_PIXELS
    rows, count = np.empty((TERMS + 2, height * (width // step + 1)), f32), 0
    # Rows hold what lies along each pixel's colour. These hold the veil's part across it.
    veil_energy, veil_agreement = 1e-4, 0.0
    for y in range(height):
        for x in range(y % step, width, step):
            cover = drawing[y, x, COVERAGE]
            if cover < 0.2:
                continue
            energy, agreement, drawn, seen = f32(1e-6), f32(0), f32(0), f32(0)
            for c in range(3):
                mine = drawing[y, x, COLOUR + c]
                theirs = (patch[y, x, SEEN + c] - (f32(1) - cover) * patch[y, x, BACKDROP + c]) / cover
                energy, agreement, drawn, seen = (
                    energy + mine * mine,
                    agreement + mine * theirs,
                    drawn + mine,
                    seen + theirs,
                )
            trust = cover**4 * (patch[y, x, MASK] + f32(0.05))
            root = math.sqrt(trust * energy)
            for i, term in enumerate(_terms(drawing, y, x)):
                rows[i, count] = root * term
            rows[TERMS, count], rows[TERMS + 1, count] = root * drawn / energy, root * agreement / energy
            veil_energy += trust * (3 + 3 * VEIL_STIFFNESS - drawn * drawn / energy)
            veil_agreement += trust * (seen - drawn * agreement / energy)
            count += 1
    products = np.zeros((TERMS + 2, TERMS + 1))
    for i in range(TERMS + 2):
        for j in range(min(i, TERMS) + 1):
            product = f32(0)
            for k in range(count):
                product += rows[i, k] * rows[j, k]
            products[i, j] = product
    matrix, vector = products[:-1], products[-1]
    matrix[0, 0], vector[0] = matrix[0, 0] + 1e-4, vector[0] + 1e-4
    matrix[TERMS, TERMS], vector[TERMS] = matrix[TERMS, TERMS] + veil_energy, vector[TERMS] + veil_agreement
    for i in range(TERMS):
        matrix[i, i] += matrix[0, 0] * STIFFNESS[i]
    light = solve(matrix, vector, TERMS + 1)
    veil = min(max(light[TERMS], VEIL_RANGE[0]), VEIL_RANGE[1])
    if veil != light[TERMS]:
        for i in range(TERMS):
            vector[i] -= veil * matrix[TERMS, i]
        light = solve(matrix, vector, TERMS)
        light[TERMS] = veil
    return light


@kernel
def relit(drawing: Float32[np.ndarray, "h w 8"], patch: Float32[np.ndarray, "h w 8"]) -> tuple:
    """The predicted patch with each pixel's shade as a fourth channel; the shading's terms and the veil; and the cast.

    The cast is the angle between the mean colours of the patch and of the drawing, before any white balance.
    """
    light, gains = _shading(drawing, patch).astype(f32), np.zeros(3, f32)
    predicted = np.empty((*patch.shape[:2], 4), f32)
    energy, agreement, drawn, seen = np.zeros(3), np.zeros(3), np.full(3, 1e-9), np.full(3, 1e-9)
    for y in range(len(patch)):
        for x in range(patch.shape[1]):
            cover, shade = drawing[y, x, COVERAGE], f32(0)
            if cover > 0:
                terms = _terms(drawing, y, x)
                for i in range(TERMS):
                    shade += light[i] * terms[i]
                shade = max(shade, f32(DARKEST_SHADE))
                trust = cover * cover * (patch[y, x, MASK] + f32(0.05))
                for c in range(3):
                    mine = cover * shade * drawing[y, x, COLOUR + c]
                    theirs = patch[y, x, SEEN + c] - (f32(1) - cover) * patch[y, x, BACKDROP + c] - cover * light[TERMS]
                    energy[c] += trust * mine * mine
                    agreement[c] += trust * mine * theirs
                    # The small grey keeps the hue of a nearly black object from counting.
                    drawn[c] += trust * (mine + f32(0.05))
                    seen[c] += trust * (theirs + f32(0.05))
            predicted[y, x, 3] = shade
    stiffness = CAST_STIFFNESS * (energy[0] + energy[1] + energy[2]) + 1e-9
    for c in range(3):
        gains[c] = min(max((agreement[c] + stiffness) / (energy[c] + stiffness), 1 - MOST_CAST), 1 + MOST_CAST)
    for y in range(len(patch)):
        for x in range(patch.shape[1]):
            cover = drawing[y, x, COVERAGE]
            for c in range(3):
                colour = min(gains[c] * predicted[y, x, 3] * drawing[y, x, COLOUR + c] + light[TERMS], f32(1))
                predicted[y, x, c] = cover * max(colour, f32(0)) + (f32(1) - cover) * patch[y, x, BACKDROP + c]
    ours, real = (drawn[0], drawn[1], drawn[2]), (seen[0], seen[1], seen[2])
    cosine = dot(ours, real) / math.sqrt(dot(ours, ours) * dot(real, real))
    return predicted, light, math.acos(min(cosine, 1.0))
