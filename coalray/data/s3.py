"""A folder in an S3 bucket, on AWS or any compatible store, by the usual AWS settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from coalray.data.storage import Folder, StorageError

_PATIENT_ATTEMPTS = 8


@cache
def client(attempts: int = _PATIENT_ATTEMPTS) -> Any:
    config = Config(
        connect_timeout=3,
        read_timeout=60 if attempts == _PATIENT_ATTEMPTS else 5,
        retries={"mode": "standard", "total_max_attempts": attempts},
    )
    return boto3.Session().client("s3", config=config)


@dataclass(frozen=True)
class S3Folder(Folder):
    bucket: str
    prefix: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")

    def __truediv__(self, name: str) -> "S3Folder":
        return replace(self, prefix=self._key(name))

    def reach(self) -> "S3Folder":
        """First contact is impatient: a wrong address fails now, a later outage is sat out."""
        with self._explained("reach"):
            client(attempts=2).list_objects_v2(Bucket=self.bucket, Prefix=self._key(""), MaxKeys=1)
        return self

    def read(self, name: str) -> bytes:
        with self._explained(f"read {name} in"):
            try:
                reply = client().get_object(Bucket=self.bucket, Key=self._key(name))
            except client().exceptions.NoSuchKey as error:
                raise FileNotFoundError(f"{self}/{name}") from error
            return bytes(reply["Body"].read())

    def write(self, name: str, data: bytes) -> None:
        with self._explained("write to"):
            client().put_object(Bucket=self.bucket, Key=self._key(name), Body=data)

    def has(self, name: str) -> bool:
        key = self._key(name)
        with self._explained("list"):
            reply = client().list_objects_v2(Bucket=self.bucket, Prefix=key, MaxKeys=1)
        return any(item["Key"] == key for item in reply.get("Contents", ()))

    def files(self) -> list[str]:
        start = self._key("")
        with self._explained("list"):
            pages = client().get_paginator("list_objects_v2")
            keys = [
                item["Key"]
                for page in pages.paginate(Bucket=self.bucket, Prefix=start)
                for item in page.get("Contents", ())
            ]
        return sorted(key.removeprefix(start) for key in keys if not key.endswith("/"))

    def remove(self, name: str) -> None:
        with self._explained(f"remove {name} in"):
            client().delete_object(Bucket=self.bucket, Key=self._key(name))

    def clear(self) -> None:
        for name in self.files():
            self.remove(name)

    def _key(self, name: str) -> str:
        return f"{self.prefix}/{name}" if self.prefix else name

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (exceptions.ClientError, exceptions.BotoCoreError, ValueError) as error:
            raise StorageError(f"Cannot {action} {self}: {self._cause(error)}") from error

    def _cause(self, error: Exception) -> str:
        match error:
            case exceptions.NoCredentialsError():
                return "no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            case exceptions.ConnectionError() | exceptions.HTTPClientError():
                endpoint = client().meta.endpoint_url
                return f"no answer from {endpoint}. Check AWS_ENDPOINT_URL and the network."
            case exceptions.ParamValidationError():
                return f"'{self.bucket}' cannot be a bucket's name."
            case exceptions.ClientError() if error.response["Error"]["Code"] == "NoSuchBucket":
                return f"the bucket '{self.bucket}' does not exist. Create it, or check its name."
            case exceptions.ClientError():
                code = error.response["Error"]["Code"]
                return f"the store answered {code}. Check the credentials and their permissions."
        return str(error)
