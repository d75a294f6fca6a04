"""Fetching pretrained weights (`paddle.utils.download`)."""

from minitensor._common.files.download import cache_path, fetch, is_intact

__all__ = ["get_weights_path_from_url"]

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """The path of a file in ~/.cache/paddle/hapi/weights, downloaded if it is absent or fails `md5sum`.

    An archive, which Paddle would unpack, is refused.
    """
    where = "get_weights_path_from_url"
    if not url.startswith(("http://", "https://")) or url.rpartition("/")[2] in ("", ".", ".."):
        raise ValueError(f"{where}: expected the http or https address of a file, got {url!r}")
    if url.endswith(_ARCHIVES):
        raise NotImplementedError(f"{where}: {url} is an archive; unpack it yourself, and load what it holds")
    path = cache_path("hapi/weights", url)
    if not is_intact(path, md5sum):
        try:
            fetch(url, path, md5sum)
        except (OSError, ImportError) as error:
            raise RuntimeError(
                f"{where}: the download failed: {error}. Put {url} into {path.parent}."
            ) from error
    return str(path)
