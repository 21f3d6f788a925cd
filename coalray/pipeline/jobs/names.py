"""The names under which a run stores its generators, and the weights that they start from."""

from coalray.gan.spec import MULTI, GeneratorSpec
from coalray.store import layout
from coalray.store.folder import safe_name


def folder_name(spec: GeneratorSpec) -> str:
    """Return the class's folder name, which gets a suffix if its own name is unsafe or reserved."""
    if spec.label is None:
        return spec.title.replace(" ", ".")
    return safe_name(spec.label, MULTI)


def generator_stage(spec: GeneratorSpec) -> str:
    return f"{layout.GENERATORS}/{folder_name(spec)}"


def start_key(address: str, spec: GeneratorSpec) -> str:
    """Return the key under which `run.json` lists the weights that a generator starts from."""
    return f"{spec.title} from {address}"


def is_start_key(name: str) -> bool:
    return " from " in name
