"""Keeping other commands out of a run folder while one command works in it."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from coalray.store.folder import Folder, FolderInUseError
from coalray.store.layout import LOCK
from coalray.store.local import LocalFolder


def lock(folder: Folder, say: Callable[[str], None]) -> AbstractContextManager[None]:
    """Hold the folder until the block ends or this process dies."""
    if isinstance(folder, LocalFolder):
        return _file_lock(folder)
    from coalray.store.lease import lease  # boto3 is slow to import.
    from coalray.store.s3 import S3Folder

    assert isinstance(folder, S3Folder)
    return lease(folder, say)


@contextmanager
def _file_lock(folder: LocalFolder) -> Iterator[None]:
    with folder.explaining("write", LOCK):
        folder.path.mkdir(parents=True, exist_ok=True)
        file = (folder.path / LOCK).open("a")
    with file:
        with folder.explaining("lock", LOCK):
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FolderInUseError(folder) from None
        yield
