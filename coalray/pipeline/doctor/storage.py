"""Checking that a machine may do all that a run does in its folder."""

import uuid

from coalray.errors import UserError
from coalray.pipeline.doctor.findings import Finding
from coalray.store.folder import Folder, StorageError
from coalray.store.s3 import PreconditionError, S3Folder

MARKER = "marker"
"""The driver writes this file, so that the other nodes can show that they share its folder."""


def check_storage(probe: Folder) -> Finding:
    """Use every right on a folder that holds the marker and nothing of the user's."""
    name = uuid.uuid4().hex
    try:
        if not probe.check_reachable().has(MARKER):
            raise UserError(
                "This node does not share the driver's folder. Use an s3:// address, or a disk "
                "that all nodes mount."
            )
        probe.write(name, b"probe")
        if probe.read(name) != b"probe" or name not in probe.files():
            raise StorageError("The store does not give back a file that was just written.")
        if isinstance(probe, S3Folder):
            _check_conditional_writes(probe, name)
        probe.remove(name)
    except (UserError, FileNotFoundError) as error:
        return Finding(check="storage", status="failed", detail=str(error))
    return Finding(check="storage", status="ok", detail="It can write, read, list and delete.")


def _check_conditional_writes(probe: S3Folder, name: str) -> None:
    """Try both conditions of the lease. Some stores accept a condition and then ignore it."""
    stale = probe.get(name)["ETag"]
    probe.put(name, b"changed", IfMatch=stale)
    for condition in {"IfMatch": stale}, {"IfNoneMatch": "*"}:
        try:
            probe.put(name, b"overwritten", **condition)
        except PreconditionError:
            continue
        raise StorageError(
            "The store ignores the conditions of a write, and so cannot keep two commands out of "
            "one run folder. Upgrade the store, or use another."
        )
