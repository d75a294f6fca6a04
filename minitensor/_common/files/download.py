"""Fetching files into the cache, which is the one that Paddle uses."""

import hashlib
import http.client
import urllib.request
from pathlib import Path

from .atomic import write_atomically

_TIMEOUT_SECONDS = 30


def cache_path(folder: str, url: str) -> Path:
    """Where the file at `url` is kept."""
    return Path.home() / ".cache" / "paddle" / folder / url.rpartition("/")[2]


def is_intact(path: Path, md5: str | None) -> bool:
    """Whether the file exists and has this checksum, if one is given."""
    if md5 is None or not path.is_file():
        return path.is_file()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == md5


def fetch(url: str, path: Path, md5: str | None) -> None:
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
            if response.length:
                raise OSError(f"the connection closed with {response.length} bytes still to come")
            if md5 not in (None, digest.hexdigest()):
                raise OSError(f"what arrived has the MD5 checksum {digest.hexdigest()}, not {md5}")
    except http.client.HTTPException as error:
        raise OSError(repr(error)) from error
