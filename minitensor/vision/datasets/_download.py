"""Fetching a dataset's files into the cache, which is the one that Paddle uses."""

import hashlib
import http.client
import urllib.request
from pathlib import Path

from minitensor._files.atomic import write_atomically

_TIMEOUT_SECONDS = 30


def cache_path(dataset: str, url: str) -> Path:
    """Where the file at `url` is kept."""
    return Path.home() / ".cache" / "paddle" / "dataset" / dataset / url.rpartition("/")[2]


def find(path: Path, md5: str) -> Path | None:
    """The cached file if its checksum is right, or else a copy that the user has unpacked beside it."""
    if path.is_file() and hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() == md5:
        return path
    return unpacked if (unpacked := path.with_suffix("")).is_file() else None


def fetch(url: str, path: Path, md5: str) -> None:
    """Download to `path`, which changes only if the whole file arrives. Any failure is an OSError."""
    from tqdm import tqdm  # type: ignore[import-untyped]

    digest = hashlib.md5(usedforsecurity=False)
    try:
        with (
            urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
            write_atomically(path) as file,
            tqdm(desc=path.name, total=response.length, unit="B", unit_scale=True) as progress,
        ):
            while chunk := response.read(2**16):
                file.write(chunk)
                digest.update(chunk)
                progress.update(len(chunk))
            if digest.hexdigest() != md5:
                raise OSError(f"what arrived has the MD5 checksum {digest.hexdigest()}, not {md5}")
    except http.client.HTTPException as error:
        raise OSError(repr(error)) from error
