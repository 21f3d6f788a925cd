"""Who may use the endpoint."""

import hashlib
import ipaddress
import os
import secrets

API_KEY = "COALRAY_API_KEY"
KEY_DIGEST = "COALRAY_API_KEY_SHA256"
"""What is handed to a Ray cluster, whose dashboard shows a job's environment."""


def key_digest() -> str | None:
    key = os.environ.get(API_KEY)
    return digest(key.encode()) if key else os.environ.get(KEY_DIGEST)


def digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def refusal(authorization: bytes, arrived_at: str, wanted: str | None) -> str | None:
    """Without a key, only requests that arrive on a loopback address are answered."""
    if not wanted:
        return None if is_loopback(arrived_at) else f"Off loopback, the server needs {API_KEY} set."
    scheme, _, given = authorization.partition(b" ")
    right = scheme.lower() == b"bearer" and secrets.compare_digest(digest(given.strip()), wanted)
    return None if right else "Send the API key as a bearer token."
