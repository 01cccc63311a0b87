"""Models saved by earlier releases must open and give the answers that they gave then.

Each folder under saved/ holds a tiny model and `answers.json`, made by the release that introduced its format
version. Add a folder for a new version; never remake an old one.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from whatwhere.discovery.model import load_model
from whatwhere.training.model_folder import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"
IMAGE = (np.arange(32 * 32 * 3).reshape(32, 32, 3) ** 2 // 997 % 256).astype(np.uint8)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_saved_model_gives_its_old_answers(version, recipe):
    folder = SAVED / f"{version}-{recipe}"
    answers = json.loads((folder / "answers.json").read_text())
    config, network = load_model(folder)  # In float32, which every processor computes alike.
    with torch.no_grad():
        percept = network.eval().perceive(torch.from_numpy(IMAGE).permute(2, 0, 1)[None] / 255, config.camera)
    np.testing.assert_allclose(percept.depth[0, ::8, ::8], answers["depth"], rtol=1e-3)
    np.testing.assert_allclose(percept.masks[0, 0, ::8, ::8], answers["background"], atol=1e-3)
