"""`whatwhere export`: its files under onnxruntime against the same networks under torch, in float32."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

from examples import onnx_masks
from whatwhere import Camera, Library, Segmenter
from whatwhere.commands.main import main
from whatwhere.discovery.model import SHIPPED_MODEL, load_model
from whatwhere.discovery.segmenter import as_batch
from whatwhere.evaluation.segmentation import score_masks
from whatwhere.recognition.fast import shared
from whatwhere.recognition.paper import column
from whatwhere.recognition.paper.network import ColumnNetwork
from whatwhere.sim.rooms import room_clip
from whatwhere.sim.settings import RoomSettings
from whatwhere.training import devices
from whatwhere.training.model_folder import save_model

PAPER_MODEL = Path(__file__).parents[1] / "discovery" / "saved" / "1-paper"
FAST_LIBRARY = Path(__file__).parents[1] / "recognition" / "fast" / "saved" / "format-1"
CPU = torch.device("cpu")
WITHOUT_TORCH = """
import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "whatwhere", "onnx", "numba", "cv2", "scipy"]))
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def export(out, *options):
    return main(["export", "--out", str(out), *map(str, options)])


def open_file(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def about(session):
    return json.loads(session.get_modelmeta().custom_metadata_map["whatwhere"])


def assert_answers(session, inputs, expected, tolerance=1e-4):
    assert list(about(session)["inputs"]) == list(inputs)
    assert list(about(session)["outputs"]) == list(expected)
    found = session.run(list(expected), {name: np.asarray(values) for name, values in inputs.items()})
    for values, (name, wanted) in zip(found, expected.items(), strict=True):
        np.testing.assert_allclose(values, wanted, atol=tolerance, rtol=tolerance, err_msg=name, strict=True)


def rooms(count, width=128, height=128):
    settings = RoomSettings(frames=1, width=width, height=height)
    return [room_clip(settings, 100, index)[0][0].load() for index in range(count)]


def ious(own, other):
    return list(score_masks(own, other).ious.values())


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    out = tmp_path_factory.mktemp("exported")
    assert export(out) == 0
    return out / "segmenter.onnx"


def fast_answers(folder, images, camera):
    network = load_model(folder)[1].eval()
    maps = network.maps(images, camera)
    rows, columns = np.indices((camera.height, camera.width), np.float32) + 0.5
    votes = np.stack([columns + maps.offsets[:, 0].numpy(), rows + maps.offsets[:, 1].numpy(), maps.log_radius], -1)
    return {"probability": maps.object_odds.sigmoid(), "votes": votes, "depth": network.depth(maps)}


@pytest.mark.parametrize("count", [1, 3])
def test_the_segmenter_answers_as_torch_does(shipped, count):
    session, images = open_file(shipped), as_batch(rooms(count), CPU)
    camera = Camera(**about(session)["camera"])
    assert camera == load_model(SHIPPED_MODEL)[0].camera
    assert_answers(session, {"images": images}, fast_answers(SHIPPED_MODEL, images, camera), 1e-3)


def test_another_shape_gets_the_working_camera_of_the_segmenter(tmp_path):
    assert export(tmp_path, "--size", 640, 360) == 0
    session, images = open_file(tmp_path / "segmenter.onnx"), as_batch(rooms(1, 176, 96), CPU)
    camera = Camera(**about(session)["camera"])
    assert (camera.width, camera.height, camera.fx) == (176, 96, pytest.approx(88))
    assert_answers(session, {"images": images}, fast_answers(SHIPPED_MODEL, images, camera), 1e-3)


def test_a_still_cameras_model_has_no_depth(tmp_path):
    config, network = load_model(SHIPPED_MODEL)
    network.unet.place = network.unet.context = None
    stored = config.to_json() | {"still_camera": True, "camera": vars(Camera.from_fov(96, 64, 1.0))}
    stored["settings"]["context"] = False
    save_model(tmp_path, stored, network)
    assert export(tmp_path, "--model", tmp_path) == 0
    images = as_batch(rooms(1, 96, 64), CPU)
    expected = fast_answers(tmp_path, images, Camera(**stored["camera"]))
    del expected["depth"]
    assert_answers(open_file(tmp_path / "segmenter.onnx"), {"images": images}, expected, 1e-3)


def test_a_paper_model_answers_as_torch_does(tmp_path):
    config, network = load_model(PAPER_MODEL)
    network.objects.decoder.head.bias.zero_()  # Its slots have yet to win any pixel.
    network.objects.stem_skip.weight *= 100
    save_model(tmp_path, config.to_json(), network)
    assert export(tmp_path, "--model", tmp_path, "--size", 192, 64) == 0
    session, pictures = open_file(tmp_path / "segmenter.onnx"), rooms(3, 48, 16)
    images, camera = as_batch(pictures, CPU), Camera(**about(session)["camera"])
    percept = network.eval().perceive(images, camera)
    expected = {"masks": percept.masks, "depth": percept.depth, "codes": percept.codes[..., :10]}
    assert_answers(session, {"images": images}, expected | {"log_yaw": percept.log_yaw})
    on_objects = percept.masks[0].argmax(0).numpy() > 0
    assert 0.1 < on_objects.mean() < 0.9
    assert ((onnx_masks.find_masks(session, Image.fromarray(pictures[0])) > 0) == on_objects).mean() > 0.99


def test_a_fast_library_gives_the_shared_networks(tmp_path, monkeypatch):
    assert export(tmp_path, "--library", FAST_LIBRARY) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["encoder.onnx", "finder.onnx", "outliner.onnx"]
    monkeypatch.setattr(shared, "has_native_bf16", lambda kind: False)
    monkeypatch.setattr(shared, "best_device", lambda: CPU)
    networks = shared.Shared(shared.SHIPPED)
    frames = np.float32([np.dstack([image / 255, np.ones((72, 104))]) for image in rooms(3, 104, 72)])
    frames[:, :, :40, 3] = 0
    crops = frames[:, 16:64, 28:76]
    places, codes = networks.find(frames[0])
    for name, images, expected in (
        ("finder", frames[:1], {"places": places[None], "codes": codes[None]}),
        ("outliner", crops, {"outlines": networks.outline(crops)}),
        ("encoder", crops, {"codes": networks.encode(crops)}),
    ):
        assert_answers(open_file(tmp_path / f"{name}.onnx"), {"images": images.transpose(0, 3, 1, 2)}, expected)


def test_a_paper_library_gives_each_columns_networks(tmp_path, monkeypatch):
    folders = {"../Mug": "%2e%2e%2f+mug", "can": "can"}
    config = {"recipe": "paper", "centre": [0] * 3, "size": [1] * 3, "T_world_object": np.eye(4).tolist()}
    for seed, folder in enumerate(folders.values()):
        torch.manual_seed(seed)
        save_model(tmp_path / "library" / folder, config | {"ranges": [0.2, 1 + seed]}, ColumnNetwork())
    assert export(tmp_path / "out", "--library", tmp_path / "library") == 0
    monkeypatch.setattr(devices, "has_native_bf16", lambda kind: False)
    images, actions = as_batch(rooms(3, 64, 64), CPU), torch.linspace(-1, 1, 21).reshape(3, 7)
    for far, (name, folder) in enumerate(folders.items(), start=1):
        network = column.load(Library(tmp_path / "library").entry(name).folder).network.cpu()
        belief, logits = network.encoder(images)
        encoded = {"vote": logits.sigmoid(), **vars(belief), "coordinates": network.readout(belief.mean)}
        for part, inputs, expected in (
            ("encoder", {"images": images}, encoded),
            ("decoder", {"codes": belief.mean}, {"images": network.decoder(belief.mean)}),
            ("transition", {"codes": belief.mean, "actions": actions}, vars(network.transition(belief.mean, actions))),
        ):
            session = open_file(tmp_path / "out" / folder / f"{part}.onnx")
            assert_answers(session, inputs, expected)
            assert (about(session)["object"], about(session)["far"]) == (name, far)


def test_the_example_agrees_with_the_segmenter(shipped):
    session, segmenter = open_file(shipped), Segmenter.pretrained()
    pairs = [(segmenter(image).masks, onnx_masks.find_masks(session, Image.fromarray(image))) for image in rooms(12)]
    overlaps = [iou for pair in pairs for iou in ious(*pair)]
    assert len(overlaps) > 20
    assert np.mean(overlaps) > 0.95
    assert sum(own.max() == other.max() for own, other in pairs) >= 10


def test_the_example_finds_nothing_where_nothing_is_likely():
    rule = onnx_masks.SimpleNamespace(threshold=0.3, most_seeds=8, stray=4.0)
    assert len(onnx_masks.group(np.zeros((4, 4), np.float32), np.zeros((4, 4, 3), np.float32), rule)) == 1


def test_the_example_runs_without_torch_and_replaces_no_file(shipped, tmp_path):
    (image,) = rooms(1, 384, 384)
    Image.fromarray(image).save(tmp_path / "frame.png")
    command = [sys.executable, "-c", WITHOUT_TORCH, onnx_masks.__file__, shipped, "frame.png", "masks.png"]
    subprocess.run(command, cwd=tmp_path, check=True)
    masks, own = np.asarray(Image.open(tmp_path / "masks.png")), Segmenter.pretrained()(image).masks
    assert masks.max() == own.max() >= 2
    assert min(ious(own, masks)) > 0.93
    (tmp_path / "masks.png").write_text("mine")
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode
    assert (tmp_path / "masks.png").read_text() == "mine"


def test_a_file_is_replaced_only_on_request(shipped, tmp_path, capsys):
    (tmp_path / "segmenter.onnx").write_text("mine")
    assert export(tmp_path, "--model", SHIPPED_MODEL, "--library", FAST_LIBRARY) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert export(tmp_path, "--overwrite") == 0
    assert about(open_file(tmp_path / "segmenter.onnx")) == about(open_file(shipped))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "nowhere"], "not a model"),
        (["--library", "nowhere"], "does not exist"),
        (["--library", "."], "has no objects"),
        (["--library", ".", "--size", 64, 64], "--size is for a segmenter"),
        (["--size", 0, 64], "must be positive"),
        (["--size", 50_000, 64], "pixels a side"),
    ],
)
def test_bad_input_is_one_message_and_writes_nothing(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert export("out", *options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not any(tmp_path.iterdir())


def test_a_missing_extra_prints_its_install_line(tmp_path, monkeypatch, capsys):
    for name in [name for name in sys.modules if name.startswith("whatwhere.exports.onnx_")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert export(tmp_path) == 1
    assert "pip install 'whatwhere[onnx]'" in capsys.readouterr().err
