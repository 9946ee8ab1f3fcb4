"""Content-addressed storage for file contents, attachments and large outputs.

Each run has a directory of hard links into a common pool. The file system therefore counts the references,
and deleting one run cannot remove a blob that another run has just stored.
"""

import hashlib
import os
import re
import shutil
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from workbench.common.directories import ensure_data_directory, get_data_directory
from workbench.common.errors import WorkbenchError
from workbench.common.files import fsync_directory, fsync_on_exit, write_file_atomically
from workbench.common.parallel_io import run_in_parallel
from workbench.security.masking import mask_bytes, unmask_bytes

DIGEST_PATTERN = re.compile(r"[0-9a-f]{64}")


class BlobNotFoundError(WorkbenchError):
    """A blob is missing or corrupt, or its digest is malformed."""

    def __init__(self) -> None:
        super().__init__("This content is not stored with the run.")


def compute_digest(data: bytes) -> str:
    """Return the hexadecimal SHA-256 digest that identifies `data`."""
    return hashlib.sha256(data).hexdigest()


class BlobStore:
    """The blobs of one run, stored compressed and with secrets masked. Thread-safe."""

    def __init__(self, run_id: str) -> None:
        self._directory = get_data_directory() / "blobs" / run_id
        self._pool_directory = get_data_directory() / "blobs" / "pool"

    def put_bytes(self, data: bytes) -> str:
        """Store `data` and return the digest of its unmasked content. See also `sync_to_disk`."""
        digest = compute_digest(data)
        self.put_masked_bytes(digest, mask_bytes(data))
        return digest

    def put_masked_bytes(self, digest: str, masked_data: bytes) -> None:
        """Store `masked_data`, a result of `get_masked_bytes`, under `digest`, to copy or import a run."""
        blob_path, pool_path = self._get_blob_path(digest), self._pool_directory / digest
        compressed = zlib.compress(masked_data, level=1)
        if _has_content(blob_path, compressed):
            return
        if not self._directory.is_dir():
            for path in (self._pool_directory, self._directory):
                (ensure_data_directory("blobs") / path.name).mkdir(mode=0o700, exist_ok=True)
        # The pool's file is verified, because a power failure or an imported run can leave different bytes
        # under this digest.
        if not (_has_content(pool_path, compressed) and _try_create_hard_link(pool_path, blob_path)):
            _write_blob(blob_path, compressed)
            _try_create_hard_link(blob_path, pool_path)

    def get_bytes(self, digest: str) -> bytes:
        """Return the unmasked bytes of the blob `digest`. They may contain secrets, so mask them for display.

        Raise BlobNotFoundError if the blob is missing or corrupt, or if it contains a masked secret that is
        not registered in this process.
        """
        data = self.get_masked_bytes(digest)
        if compute_digest(data) == digest or compute_digest(data := unmask_bytes(data)) == digest:
            return data
        raise BlobNotFoundError

    def get_masked_bytes(self, digest: str) -> bytes:
        """Return the bytes of the blob `digest` with secrets masked, for a request or an export.

        Raise BlobNotFoundError if the blob is missing or cannot be decompressed.
        """
        try:
            return zlib.decompress(self._get_blob_path(digest).read_bytes())
        except (FileNotFoundError, zlib.error) as error:
            raise BlobNotFoundError from error

    def __contains__(self, digest: str) -> bool:
        return DIGEST_PATTERN.fullmatch(digest) is not None and (self._directory / digest).exists()

    def sync_to_disk(self, digests: Iterable[str]) -> None:
        """Block until the blobs with `digests` are durable. Missing blobs are skipped."""
        if paths := [self._directory / digest for digest in set(digests) if DIGEST_PATTERN.fullmatch(digest)]:
            run_in_parallel(_sync_file, paths)
            fsync_directory(self._directory)

    def delete_all_blobs(self) -> None:
        """Delete this run's blobs, and the pool's copy of each one that no other run references."""
        digests = [path.name for path in self._directory.glob("*")]
        shutil.rmtree(self._directory, ignore_errors=True)
        for digest in digests:
            with suppress(FileNotFoundError):
                if (self._pool_directory / digest).stat().st_nlink == 1:
                    (self._pool_directory / digest).unlink()

    def _get_blob_path(self, digest: str) -> Path:
        if not DIGEST_PATTERN.fullmatch(digest):  # an imported log could contain an arbitrary path here
            raise BlobNotFoundError
        return self._directory / digest


def _has_content(path: Path, compressed: bytes) -> bool:
    try:
        return path.read_bytes() == compressed
    except FileNotFoundError:
        return False


def _write_blob(path: Path, compressed: bytes) -> None:
    """Write `compressed` to `path`, replacing an existing file atomically.

    A new file is written directly, because a partial write fails verification and is repeated.
    """
    try:
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(compressed)
    except FileExistsError:  # other runs may link to the existing file, so it must not be modified in place
        write_file_atomically(path, compressed, sync=False)


def _sync_file(path: Path) -> None:
    with suppress(FileNotFoundError), fsync_on_exit(path):
        pass


def _try_create_hard_link(source: Path, link: Path) -> bool:
    try:
        link.hardlink_to(source)
    except OSError:  # `link` exists or hard links are unsupported; the run then has a separate copy
        return False
    return True
