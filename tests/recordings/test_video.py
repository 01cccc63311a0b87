import os
import struct
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from whatwhere.errors import WhatwhereError
from whatwhere.recordings import video
from whatwhere.recordings.recording import Recording

COUNT = 40
FORMATS = [
    ("a.MP4", "libx264"),
    ("a.mkv", "libx264"),
    ("a.avi", "libx264"),
    ("a.avi", "mpeg4"),
    ("a.ts", "libx264"),
    ("a.mpg", "mpeg2video"),
    ("a.webm", "libvpx-vp9"),
    ("a.h264", "libx264"),
]


def write_video(path, codec="libx264", **options):
    """Frame i has a white bar in column i, above a black lower half. Key frames are 9 apart, with B-frames between."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=25, options={"g": "9", "bf": "2", "threads": "1"})
        stream.width, stream.height, stream.pix_fmt = 48, 32, "yuv420p"
        for index in range(COUNT):
            pixels = np.zeros((32, 48, 3), np.uint8)
            pixels[:16, index] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


def number(frame):
    return frame.load().sum(axis=(0, 2)).argmax()


@pytest.mark.parametrize(("name", "codec"), FORMATS)
def test_frames_are_right_in_any_order_from_any_thread(tmp_path, monkeypatch, name, codec):
    monkeypatch.setattr(video, "RECENT_PIXELS", 0)  # Else so small a video would be decoded only once.
    recording = Recording.open(write_video(tmp_path / name, codec))
    frames = recording.clips[0].frames
    assert recording.notes == []
    assert [number(frame) for frame in frames] == list(range(COUNT))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(COUNT) / 25)
    order = np.random.default_rng(0).permutation(COUNT).tolist()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda index: number(frames[index]), order)) == order
    assert [frame.name for frame in frames[-2:]] == ["frame_000038", "frame_000039"]


def test_reading_in_order_never_restarts_the_decoder(tmp_path, monkeypatch):
    frames = Recording.open(write_video(tmp_path / "a.mp4")).clips[0].frames
    monkeypatch.delattr(av, "open")
    assert [number(frame) for frame in frames] == list(range(COUNT))


def test_a_jump_does_not_open_the_file_again_and_a_step_back_decodes_nothing(tmp_path, monkeypatch):
    frames = Recording.open(write_video(tmp_path / "a.mp4")).clips[0].frames
    monkeypatch.delattr(av, "open")
    assert [number(frames[index]) for index in (38, 20)] == [38, 20]
    monkeypatch.delattr(video._Decoder, "_advance")
    assert [number(frames[index]) for index in (19, 37)] == [19, 37]


def test_a_folder_of_videos_is_a_data_set_that_keeps_few_open(tmp_path):
    content = write_video(tmp_path / "day 10.mp4").read_bytes()
    for day in range(1, 10):
        (tmp_path / f"day {day}.MP4").write_bytes(content)
    before = len(os.listdir("/dev/fd"))
    clips = Recording.open(tmp_path).clips
    assert [clip.name for clip in clips] == [f"day {day}" for day in range(1, 11)]
    assert [number(clip.frames[index]) for index, clip in enumerate(clips)] == list(range(10))
    assert len(os.listdir("/dev/fd")) - before <= video.OPEN_VIDEOS


def test_a_phones_rotation_is_applied(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    content = bytearray(path.read_bytes())
    # The track header's matrix for a portrait phone video: (x, y) goes to (-y, x), a quarter turn clockwise.
    start = content.index(b"tkhd") + 44
    content[start : start + 36] = struct.pack(">9i", 0, 1 << 16, 0, -(1 << 16), 0, 0, 0, 0, 1 << 30)
    path.write_bytes(content)
    image = Recording.open(path).clips[0].frames[5].load()
    assert image.shape == (48, 32, 3)
    assert image[5, 18:].min() > 128 > image[5, :14].max()


def test_frames_that_an_edit_list_trims_are_left_out(tmp_path):
    with av.open(str(write_video(tmp_path / "a.mp4"))) as whole, av.open(str(tmp_path / "b.mp4"), "w") as trimmed:
        source = whole.streams.video[0]
        stream, shift = trimmed.add_stream_from_template(source), int(3 / (25 * source.time_base))
        for packet in whole.demux(source):
            if packet.size:
                packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
                trimmed.mux(packet)
    frames = Recording.open(tmp_path / "b.mp4").clips[0].frames
    assert [number(frame) for frame in reversed(frames)] == list(range(COUNT - 1, 2, -1))


@pytest.mark.parametrize("kept", [0, 1000])
def test_a_damaged_video_is_named(tmp_path, kept):
    path = write_video(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(WhatwhereError, match=r"a\.mp4"):
        Recording.open(path)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("a.mov", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", "libx264", {}),
        ("a.avi", "mpeg4", {}),
    ],
)
def test_a_video_that_is_cut_short_says_so_and_gives_its_whole_frames(tmp_path, name, codec, options):
    path = write_video(tmp_path / name, codec, **options)
    with av.open(str(path)) as container:
        torn = list(container.demux())[20]
    path.write_bytes(path.read_bytes()[: torn.pos + torn.size // 2])
    recording = Recording.open(path)
    assert recording.notes == [f"{path} is cut short. Read the 20 frames that are whole."]
    # The cut may part the last ones from B-frames that came before them.
    assert [number(frame) for frame in recording.clips[0].frames][:18] == list(range(18))


def test_a_real_video_matches_plain_decoding(real_data):
    path = real_data / "pets/vtest.avi"
    frames = Recording.open(path).clips[0].frames
    assert len(frames) == 795
    with av.open(str(path)) as container:
        decoded = enumerate(container.decode(video=0))
        expected = {index: frame.to_ndarray(format="rgb24") for index, frame in decoded if index in (3, 260, 794)}
    for index in (794, 3, 260):
        np.testing.assert_array_equal(frames[index].load(), expected[index])
