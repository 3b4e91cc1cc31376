"""What is kept between runs, outside any project. Deleting it only costs time."""

import contextlib
import hashlib
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path


def user_cache() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return caches.absolute() / "parityfuzz"


@contextlib.contextmanager
def kept_between_runs(folder: Path, name: str, version: str) -> Iterator[None]:
    """Fill `folder` with what the block left there in an earlier run of the same `version`.

    Each run works on a copy, so one that is killed, or has another version, harms no other.
    """
    archive = user_cache() / name / f"{hashlib.sha256(version.encode()).hexdigest()[:10]}.tar"
    try:
        shutil.unpack_archive(archive, folder)
    except (OSError, tarfile.TarError):
        shutil.rmtree(folder, ignore_errors=True)
    else:
        yield
        return
    yield
    with contextlib.suppress(OSError):
        shutil.rmtree(archive.parent, ignore_errors=True)  # one version is large enough
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=archive.parent) as partial:
            os.replace(shutil.make_archive(f"{partial}/new", "tar", folder), archive)
