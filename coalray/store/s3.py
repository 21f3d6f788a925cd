"""A folder in an S3 bucket, on AWS or any compatible store, by the usual AWS settings."""

import math
import os
import random
import time
from dataclasses import dataclass, replace
from functools import cache
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import boto3
from botocore import exceptions
from botocore.config import Config

from coalray.store.folder import Folder, Scan, StorageError, check_size

_OUTAGE_SECONDS = 120
"""A request is retried for this long."""
_READ_SECONDS = 60
_REACH_SECONDS, _REACH_READ_SECONDS = 1, 5
"""The check that a store can be reached is retried, and waits for a reply, only for this long."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5
_AWS_DOMAINS = ".amazonaws.com", ".amazonaws.com.cn"


class PreconditionError(StorageError):
    """A conditional write failed because someone else had written first."""


class _DeniedError(StorageError):
    """The store refused a request for lack of permission."""


@cache
def client(read_seconds: float = _READ_SECONDS) -> Any:
    # botocore's own retries count attempts, not time, and end where a reply's body begins.
    once = {"mode": "standard", "total_max_attempts": 1}
    config = Config(connect_timeout=3, read_timeout=read_seconds, retries=once)
    session = boto3.Session()
    store = session.client("s3", config=config)
    on_aws = (urlsplit(store.meta.endpoint_url).hostname or "").endswith(_AWS_DOMAINS)
    if on_aws or "AWS_REQUEST_CHECKSUM_CALCULATION" in os.environ:
        return store
    # Over HTTPS, botocore would add a checksum as a trailer, which some other stores refuse.
    no_trailer = Config(request_checksum_calculation="when_required")
    return session.client("s3", config=config.merge(no_trailer))


@dataclass(frozen=True)
class S3Folder(Folder):
    bucket: str
    prefix: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")

    def __truediv__(self, name: str) -> "S3Folder":
        return replace(self, prefix=self._key(name))

    def check_reachable(self) -> "S3Folder":
        """Retry only briefly, so that a wrong address fails now. Later requests outlast outages."""
        self.request(
            "reach",
            "list_objects_v2",
            retry_seconds=_REACH_SECONDS,
            read_seconds=_REACH_READ_SECONDS,
            Prefix=self._key(""),
            MaxKeys=1,
        )
        return self

    def read(self, name: str, max_bytes: float = math.inf) -> bytes:
        return self.get(name, max_bytes)["Body"]

    def get(self, name: str, max_bytes: float = math.inf) -> dict[str, Any]:
        """Return the store's whole reply, which has the file's bytes as `Body` and its `ETag`."""
        key = self._key(name)
        try:
            return self.request(f"read {name} in", "get_object", max_bytes=max_bytes, Key=key)
        except _DeniedError:
            # A store may hide from a role that cannot list the whole bucket that a key is absent.
            if self.has(name):
                raise
            raise FileNotFoundError(f"s3://{self.bucket}/{key}") from None

    def write(self, name: str, data: bytes) -> None:
        self.put(name, data)

    def put(self, name: str, data: bytes, **condition: Any) -> str:
        """Write a file if S3's `IfMatch` or `IfNoneMatch` condition holds. Return its new ETag."""
        reply = self.request("write to", "put_object", Key=self._key(name), Body=data, **condition)
        return reply["ETag"]

    def has(self, name: str) -> bool:
        return self.stamp(name) is not None

    def stamp(self, name: str) -> str | None:
        reply = self.request("list", "list_objects_v2", Prefix=self._key(name), MaxKeys=1)
        etags = {item["Key"]: item["ETag"] for item in reply.get("Contents", ())}
        return etags.get(self._key(name))

    def files(self) -> list[str]:
        return list(self.scan().stamps)

    def sizes(self) -> dict[str, int]:
        return {name: item["Size"] for name, item in self._objects().items()}

    def scan(self) -> Scan:
        etags = sorted((name, item["ETag"]) for name, item in self._objects().items())
        stamps = {name: etag for name, etag in etags if name and not name.endswith("/")}
        return Scan(stamps, unreadable={})

    def _objects(self) -> dict[str, dict[str, Any]]:
        """List every key, including the empty objects that some tools write for folders."""
        start = self._key("")
        objects = {}
        page: dict[str, Any] = {}
        while True:
            reply = self.request("list", "list_objects_v2", Prefix=start, **page)
            for item in reply.get("Contents", ()):
                objects[item["Key"].removeprefix(start)] = item
            if not reply.get("IsTruncated"):
                return objects
            page = {"ContinuationToken": reply["NextContinuationToken"]}

    def remove(self, name: str) -> None:
        self.request(f"remove {name} in", "delete_object", Key=self._key(name))

    def clear(self) -> None:
        for name in self._objects():
            self.remove(name)

    def request(
        self,
        action: str,
        operation: str,
        retry_seconds: float = _OUTAGE_SECONDS,
        read_seconds: float = _READ_SECONDS,
        max_bytes: float = math.inf,
        **fields: Any,
    ) -> dict[str, Any]:
        """Call a boto3 operation, and retry it with exponential backoff.

        `action` is what an error says cannot be done, such as "write to".
        """
        give_up = time.monotonic() + retry_seconds
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                reply = getattr(client(read_seconds), operation)(Bucket=self.bucket, **fields)
                check_size(reply.get("ContentLength", 0), max_bytes)
                if "Body" in reply:
                    return reply | {"Body": reply["Body"].read()}
                return reply
            except (exceptions.ClientError, exceptions.BotoCoreError, ValueError) as error:
                if not _is_transient(error) or time.monotonic() > give_up:
                    raise self._explained(error, action, fields) from error
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _key(self, name: str) -> str:
        return f"{self.prefix}/{name}" if self.prefix else name

    def _explained(self, error: Exception, action: str, fields: dict[str, Any]) -> Exception:
        status, code = _status_and_code(error)
        if code == "NoSuchKey":
            return FileNotFoundError(f"s3://{self.bucket}/{fields.get('Key')}")
        cause = str(error)
        if isinstance(error, exceptions.NoCredentialsError):
            cause = "no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        elif isinstance(error, exceptions.SSLError):
            cause = "the store's certificate is not trusted. Set AWS_CA_BUNDLE."
        elif isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
            endpoint = client().meta.endpoint_url.rpartition("@")[2]
            cause = f"no answer from {endpoint}. Check AWS_ENDPOINT_URL and the network."
        elif isinstance(error, exceptions.ParamValidationError):
            cause = f"'{self.bucket}' cannot be a bucket's name."
        elif code == "NoSuchBucket":
            cause = f"the bucket '{self.bucket}' does not exist. Create it, or check its name."
        elif status == HTTPStatus.INSUFFICIENT_STORAGE:
            cause = "the store is full. Free some space, and run the same command again."
        elif status == HTTPStatus.NOT_IMPLEMENTED and fields.keys() & {"IfMatch", "IfNoneMatch"}:
            cause = (
                "the store has no conditional writes, which keep two commands out of one run "
                "folder. Upgrade the store, or give --out another store or a shared disk."
            )
        elif status == HTTPStatus.NOT_IMPLEMENTED:
            cause = "the store does not implement this request. Upgrade it, or use another."
        elif code and status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            cause = f"the store answered {code}. Try again later."
        elif code:
            cause = f"the store answered {code}. Check the credentials and permissions."
        message = f"Cannot {action} {self}: {cause}"
        if status in (HTTPStatus.CONFLICT, HTTPStatus.PRECONDITION_FAILED):
            return PreconditionError(message)
        return _DeniedError(message) if status == HTTPStatus.FORBIDDEN else StorageError(message)


def _status_and_code(error: Exception) -> tuple[int, str]:
    """Return the HTTP status and S3's error code, or 0 and nothing if there was no answer."""
    if not isinstance(error, exceptions.ClientError):
        return 0, ""
    return error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"]["Code"]


def _is_transient(error: Exception) -> bool:
    status, code = _status_and_code(error)
    if status in (HTTPStatus.NOT_IMPLEMENTED, HTTPStatus.INSUFFICIENT_STORAGE):
        return False
    if status:
        is_busy = status == HTTPStatus.TOO_MANY_REQUESTS or code == "RequestTimeout"
        return is_busy or status >= HTTPStatus.INTERNAL_SERVER_ERROR
    lost = exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError
    return isinstance(error, lost)
