"""Opening the local path or `s3://` address that a user gives."""

from pathlib import Path

from coalray.errors import UserError
from coalray.store.folder import Folder
from coalray.store.local import LocalFolder


def open_folder(address: str | Path) -> Folder:
    scheme, separator, rest = str(address).partition("://")
    if not separator:
        return LocalFolder(Path(address).expanduser().resolve())
    if scheme != "s3":
        raise UserError(
            f"Cannot open a {scheme}:// address. Give a local path or s3://BUCKET/PATH."
        )
    from coalray.store.s3 import S3Folder  # boto3 is slow to import, and may be absent.

    bucket, _, prefix = rest.partition("/")
    if "@" in bucket or ":" in bucket:
        raise UserError("An s3:// address takes no credentials or host. Use the AWS_* variables.")
    return S3Folder(bucket, prefix.strip("/")).check_reachable()


def read_file(address: str) -> bytes:
    parent, slash, name = address.rpartition("/")
    try:
        return open_folder(parent + slash).read(name)
    except FileNotFoundError as error:
        raise UserError(f"There is no file {address}.") from error
