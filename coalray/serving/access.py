"""Decides who may use the endpoint."""

import hashlib
import ipaddress
import os
import secrets

API_KEY = "COALRAY_API_KEY"
KEY_DIGEST = "COALRAY_API_KEY_SHA256"
"""A Ray cluster gets only the key's digest, because its dashboard shows a job's environment."""


def key_digest() -> str | None:
    """Return the digest of the API key in the environment, or None if there is no key."""
    key = os.environ.get(API_KEY)
    return digest(key.encode()) if key else os.environ.get(KEY_DIGEST)


def digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def names_loopback(host_header: str) -> bool:
    """Check a Host header. A site that points its own name at loopback is DNS rebinding."""
    host = host_header.lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return is_loopback(name)


def reason_to_refuse(authorization: bytes, server_host: str, key_digest: str | None) -> str | None:
    """Check a request's Authorization header, and return None if the request may pass.

    A server without a key answers only requests that arrive on a loopback address.
    """
    if not key_digest:
        if is_loopback(server_host):
            return None
        return f"Off loopback, the server needs {API_KEY} set."
    scheme, _, key = authorization.partition(b" ")
    if scheme.lower() == b"bearer" and secrets.compare_digest(digest(key.strip()), key_digest):
        return None
    return "Send the API key as a bearer token."
