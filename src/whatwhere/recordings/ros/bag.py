"""One open bag: its topics, a pass over their messages, and one message on demand."""

import os
import threading
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from whatwhere.errors import WhatwhereError

BAG_SUFFIXES = (".bag", ".mcap", ".db3")
INSTALL = "pip install 'whatwhere[ros]'"
LONGEST_SKIP = 500_000_000  # Nanoseconds. A message farther ahead is sought, not read up to.

Key = tuple[int, int]
"""When a message was logged, and how many before it on its topic were logged at that same time."""


def is_bag_folder(folder: Path) -> bool:
    """Whether a folder is a ROS 2 bag."""
    return (folder / "metadata.yaml").is_file() and any(any(folder.glob(pattern)) for pattern in ("*.db3*", "*.mcap*"))


class Bag:
    """A reader that threads may share, and that each process opens for itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._absolute = path.absolute()
        self._lock = threading.Lock()
        self._cursor: Iterator[tuple[str, Key, Any]] = iter(())
        self._last: tuple[str, Key] | None = None
        self._open()
        self.types: dict[str, str] = {}
        """The type of each topic that has messages, such as `sensor_msgs/Image`."""
        self.counts: dict[str, int] = {}
        for connection in self._reader.connections:
            if connection.msgcount:
                self.types[connection.topic] = connection.msgtype.replace("/msg/", "/")
                self.counts[connection.topic] = self.counts.get(connection.topic, 0) + connection.msgcount

    def topics(self, *types: str) -> list[str]:
        """The topics of these types, by name."""
        return sorted(topic for topic, kind in self.types.items() if kind in types)

    def messages(self, topics: Collection[str], start: int | None = None) -> Iterator[tuple[str, Key, Any]]:
        """The topic, key and content of each message, in the order of logging."""
        connections = [connection for connection in self._reader.connections if connection.topic in topics]
        return _messages(self._reader, connections, start, self.path)

    def first(self, topic: str) -> Any:
        """A topic's first message."""
        for _, _, message in self.messages([topic]):
            return message
        raise WhatwhereError(f"Cannot read {topic} in {self.path}: the bag is cut short or damaged.")

    def fetch(self, topic: str, key: Key) -> Any:
        """One message. Messages that are fetched in order are read once."""
        with self._lock:
            if self._process != os.getpid():  # A forked worker would share the file's position.
                self._open()
                self._last = None
            last, self._last = self._last, None
            if last is None or last[0] != topic or not last[1] < key <= (last[1][0] + LONGEST_SKIP, 0):
                self._cursor = self.messages([topic], key[0])
            for _, found, message in self._cursor:
                if found == key:
                    self._last = (topic, key)
                    return message
        raise WhatwhereError(f"Cannot read {topic} in {self.path}: the bag has changed or is damaged.")

    def _open(self) -> None:
        try:
            from rosbags.highlevel import AnyReader
            from rosbags.typesys import Stores, get_typestore
        except ImportError as error:
            raise WhatwhereError(f"Reading {self.path} needs the rosbags package: {INSTALL}") from error
        with _reading(self.path):
            # Bags from before ROS 2 Iron hold no definitions. The types read here are the same in every release.
            self._reader = AnyReader([self._absolute], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
            self._reader.open()
        self._process = os.getpid()
        weakref.finalize(self, _close, self._reader, self._process)


def stamp(header: Any, key: Key) -> float:
    """A message's time in seconds: its header's, or when it was logged if the driver left that at 0."""
    return (header.stamp.sec * 10**9 + header.stamp.nanosec or key[0]) / 10**9


def frame_of(name: str) -> str:
    """A tf frame's name, without the leading slash of old ROS."""
    return name.lstrip("/")


def _messages(reader: Any, connections: list[Any], start: int | None, path: Path) -> Iterator[tuple[str, Key, Any]]:
    keys: dict[str, Key] = {}
    with _reading(path):
        for connection, logged, raw in reader.messages(connections, start=start) if connections else ():
            previous, repeats = keys.get(connection.topic, (-1, 0))
            key = keys[connection.topic] = (logged, repeats + 1 if logged == previous else 0)
            yield connection.topic, key, reader.deserialize(raw, connection.msgtype)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Damage surfaces as the errors of rosbags, SQLite, YAML and three decompressors.
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise WhatwhereError(
            f"Cannot read the bag {path}: {reason}. "
            "If recording was cut off, `rosbag reindex`, `ros2 bag reindex` or `mcap recover` may mend it."
        ) from error


def _close(reader: Any, process: int) -> None:
    if process == os.getpid():
        with suppress(Exception):
            reader.close()
