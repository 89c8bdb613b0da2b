"""Two devices and their streams. Nothing runs apart, but each use must name the right one."""

import threading


class _Current(threading.local):
    def __init__(self):
        self.devices = [0]
        self.streams = [None]


current = _Current()


class Device:
    def __init__(self, device=None):
        self.id = current.devices[-1] if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __enter__(self):
        current.devices.append(self.id)
        return self

    def __exit__(self, *_):
        current.devices.pop()


class Stream:
    def __init__(self, handle=None):
        self.ptr = id(self) if handle is None else handle

    @classmethod
    def from_external(cls, stream):
        return cls(stream.__cuda_stream__()[1])

    def __enter__(self):
        current.streams.append(self.ptr)
        return self

    def __exit__(self, *_):
        current.streams.pop()


def require_current(device):
    if device != Device():
        raise ValueError(f"an array is on device {device.id}, but {Device().id} is current")
