"""Shows the addresses of cameras and receivers without the passwords that they may hold."""

import hashlib
import re
from pathlib import Path

_NAME_DIGITS = 4
_CHANNEL = re.compile(
    r"(?<=[/?&;_])(?:channel|chn?|camera|cam|stream|subtype|profile|src)=[^/&;]*?(?=[/&;]|_\w+=|$)",
    re.IGNORECASE,
)


def redact(address: str) -> str:
    """Return an address in a form that is safe to print: of a URL, only the scheme and host.

    Cameras take passwords before the host, in the path and in the query.
    """
    scheme, separator, rest = address.partition("://")
    if not separator:
        is_mistyped_url = re.search("[@=]|:/", address) and not Path(address).exists()
        return "that address" if is_mistyped_url else address
    before, _, after = rest.rpartition("@")
    if re.search(r"[/?]", before):  # the `@` may be part of a password, so no part is safe to show
        return f"{scheme}://..."
    return f"{scheme}://{re.split(r'[/?#]', after)[0]}"


def camera_name(address: str) -> str:
    """Name a camera that the user has not named: a recording by its path, a stream by its host.

    One recorder serves many cameras, so a few digits stand for a stream's path and channel. They
    owe nothing to its other parameters, because those may hold a password.
    """
    if "://" not in address:
        return address.encode(errors="backslashreplace").decode()  # A file's name may not be UTF-8.
    host = redact(address).partition("://")[2]
    rest = address.partition("://")[2]
    location = "" if host == "..." else rest.rpartition("@")[2]
    path = re.split(r"[^/]*=", re.split("[?#]", location)[0])[0]
    digest = hashlib.sha256("".join([path, *_CHANNEL.findall(rest)]).encode()).hexdigest()
    return f"{host}-{digest[:_NAME_DIGITS]}"
