"""A folder as the place where Ray Train or Tune keeps its own state."""

import os
import re
import uuid
from typing import Any

import pyarrow.fs

from coalray.store import s3
from coalray.store.folder import Folder

_SCRATCH_NAME = re.compile(r"coalray-[0-9a-f]{12}")


def new_scratch_name() -> str:
    return f"coalray-{uuid.uuid4().hex[:12]}"


def clear_scratch(scratch: Folder) -> None:
    """Remove the folders that trainers and sweeps have left there, and nothing of a user's."""
    for name in {file.partition("/")[0] for file in scratch.files() if "/" in file}:
        if _SCRATCH_NAME.fullmatch(name):
            (scratch / name).clear()


def ray_storage(folder: Folder) -> dict[str, Any]:
    """Return the arguments that point a `RunConfig` at this folder."""
    if not isinstance(folder, s3.S3Folder):
        return {"storage_path": str(folder)}
    # Left to itself, pyarrow would ask AWS for the bucket's region, whatever the endpoint.
    store = s3.client().meta
    region = "us-east-1" if store.region_name == "aws-global" else store.region_name
    on_aws = store.endpoint_url.endswith(".amazonaws.com")
    filesystem = pyarrow.fs.S3FileSystem(
        region=pyarrow.fs.resolve_s3_region(folder.bucket) if on_aws else region,
        endpoint_override=None if on_aws else store.endpoint_url,
        tls_ca_file_path=os.environ.get("AWS_CA_BUNDLE"),
    )
    return {"storage_path": f"{folder.bucket}/{folder.prefix}", "storage_filesystem": filesystem}
