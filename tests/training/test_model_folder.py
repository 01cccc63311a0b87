import json
import shutil
import struct
from pathlib import Path

import pytest
import torch
from torch import nn

from whatwhere.errors import WhatwhereError
from whatwhere.training.model_folder import load_weights, read_config, save_model


def scaler(value):
    network = nn.Linear(1, 1, bias=False)
    nn.init.constant_(network.weight, value)
    return network


def test_a_version_1_folder_written_byte_by_byte_loads(tmp_path):
    header = b'{"weight":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]}}'
    (tmp_path / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<f", 2.5))
    (tmp_path / "config.json").write_text('{"format_version": 1, "size": 3}')
    load_weights(tmp_path, network := scaler(0))
    assert (network.weight.item(), read_config(tmp_path)["size"]) == (2.5, 3)


def test_tied_and_channels_last_weights_survive_beside_other_files(tmp_path):
    def build():
        layer = nn.Conv2d(2, 2, 3)
        return nn.Sequential(layer, nn.BatchNorm2d(2), layer).to(memory_format=torch.channels_last)

    (tmp_path / "report.html").write_text("kept")
    save_model(tmp_path, {"size": 3}, saved := build())
    load_weights(tmp_path, loaded := build())
    torch.testing.assert_close(loaded.state_dict(), saved.state_dict(), rtol=0, atol=0)
    assert json.loads((tmp_path / "config.json").read_text()) == {"size": 3, "format_version": 1}
    assert {path.name for path in tmp_path.iterdir()} == {"config.json", "model.safetensors", "report.html"}


def test_no_moment_of_saving_pairs_one_models_weights_with_anothers_config(tmp_path, monkeypatch):
    folder, snapshots, replace = tmp_path / "model", [], Path.replace
    save_model(folder, {"value": 1}, scaler(1))

    def watched(source, target):
        snapshots.append(shutil.copytree(folder, tmp_path / str(len(snapshots))))
        replace(source, target)
        snapshots.append(shutil.copytree(folder, tmp_path / str(len(snapshots))))

    monkeypatch.setattr(Path, "replace", watched)
    save_model(folder, {"value": 2}, scaler(2))
    assert read_config(snapshots[-1])["value"] == 2
    for snapshot in snapshots:
        if (snapshot / "config.json").exists():
            load_weights(snapshot, network := scaler(0))
            assert network.weight.item() == read_config(snapshot)["value"]


def test_a_full_disk_leaves_the_old_model(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    save_model(tmp_path, {"value": 1}, scaler(1))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(WhatwhereError, match="No space left"):
        save_model(tmp_path, {"value": 2}, scaler(2))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", "{", "damaged"),
        ("config.json", "[]", "format_version"),
        ("config.json", '{"format_version": 2}', "version 2.*Upgrade"),
        ("model.safetensors", None, "Cannot read .*model.safetensors"),
        ("model.safetensors", "text", "damaged"),
    ],
)
def test_unusable_folders_are_explained(tmp_path, name, content, message):
    save_model(tmp_path, {}, scaler(1))
    (tmp_path / name).unlink()
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(WhatwhereError, match=message):
        load_weights(tmp_path, scaler(0))


@pytest.mark.parametrize(
    ("saved", "message"),
    [(nn.Linear(1, 1), "bias"), (nn.Linear(2, 1, bias=False), r"weight is \(1, 2\)"), (scaler(torch.nan), "NaN")],
)
def test_loading_is_strict_and_changes_nothing_when_it_fails(tmp_path, saved, message):
    save_model(tmp_path, {}, saved)
    network = scaler(7)
    with pytest.raises(WhatwhereError, match=message):
        load_weights(tmp_path, network)
    assert network.weight.item() == 7
