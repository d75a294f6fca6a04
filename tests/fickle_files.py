"""File objects that take or give fewer bytes than they are asked to, as pipes and full disks do."""

import io


class Trickle(io.RawIOBase):
    """Moves at most 7 bytes a call. Once it holds `room` bytes, `write` returns `when_full`."""

    def __init__(self, data=b"", room=float("inf"), when_full=0, seekable=True):
        self.inner, self.room, self.when_full = io.BytesIO(data), room, when_full
        self.seekable = lambda: seekable
        if seekable:
            self.seek, self.tell = self.inner.seek, self.inner.tell

    def write(self, data):
        return self.when_full if self.inner.tell() >= self.room else self.inner.write(bytes(data)[:7])

    def readinto(self, buffer):
        return self.inner.readinto(memoryview(buffer)[:7])


class Minimal:
    """A user's own class, with one method for each way, and no count."""

    def __init__(self):
        self.inner = io.BytesIO()
        self.read = self.inner.read

    def write(self, data):
        self.inner.write(data)
