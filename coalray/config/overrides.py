"""Resolving the settings: `--set` overrides a settings file, which overrides a preset."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from coalray.config.settings import Settings
from coalray.errors import UserError

PRESETS = ("smoke", "cpu", "gpu", "paper")

Overrides = Mapping[str, Any]
"""The values of settings by their dotted names, such as `generator.steps`."""


def read_overrides(tree: Mapping[str, Any], assignments: Sequence[str] = ()) -> dict[str, Any]:
    """Gather what a settings file and `--set` say, and refuse any name that is not a setting."""
    sections = {name for name, value in Settings() if isinstance(value, BaseModel)}
    # A section whose every line is commented out reads as null.
    empty = {name for name in sections if tree.get(name) is None}
    overrides = flatten({name: value for name, value in tree.items() if name not in empty})
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, such as generator.steps=500, not '{name}'.")
        try:
            overrides |= flatten({name.strip(): yaml.safe_load(text)})
        except (yaml.YAMLError, ValueError) as error:
            raise UserError(
                f"The value in --set {assignment} is not YAML. Write a list as [16,32], and put "
                "other such text in single quotes."
            ) from error
    check_names(overrides)
    return overrides


def check_names(overrides: Overrides) -> None:
    known = flatten(Settings().model_dump())
    for name in overrides:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
            hint = f"Did you mean '{close[0]}'?" if close else "`coalray settings` lists them."
            raise UserError(f"There is no setting '{name}'. {hint}")


def resolve(preset: str, overrides: Overrides | None = None) -> Settings:
    if preset not in PRESETS:
        raise UserError(f"There is no preset '{preset}'. Choose from {', '.join(PRESETS)}.")
    tree: dict[str, Any] = {}
    for name, value in _over_preset(preset, overrides or {}).items():
        section, _, field = name.rpartition(".")
        if section:
            tree.setdefault(section, {})[field] = value
        else:
            tree[field] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise UserError(f"Bad setting {first_fault(error)}.") from error


def _over_preset(preset: str, overrides: Overrides) -> dict[str, Any]:
    """Merge a preset, its blocks for the chosen architectures, and the overrides. The last wins."""
    tree = yaml.safe_load((files("coalray.config") / "presets" / f"{preset}.yaml").read_bytes())
    chosen: dict[str, Any] = {}
    for section in "generator", "detector":
        blocks = tree.pop(f"{section}_by_architecture", {})
        block = blocks.get(str(overrides.get(f"{section}.architecture")), {})
        chosen |= flatten(block, f"{section}.")
    return {**flatten(tree), **chosen, **overrides}


def resolve_early(preset: str | None, overrides: Overrides) -> Settings:
    """Resolve before the cluster is known. With no preset, either `cpu` or `gpu` must suit."""
    try:
        return resolve(preset or "cpu", overrides)
    except UserError as error:
        try:
            return resolve(preset or "gpu", overrides)
        except UserError:
            raise error from None


def first_fault(error: ValidationError) -> str:
    """Say in one line where the first fault is, and what is wrong there."""
    fault = error.errors()[0]
    place = ".".join(str(part) for part in fault["loc"])
    message = fault["msg"].removeprefix("Value error, ")
    if isinstance(fault["input"], str | int | float):
        message += f", not {fault['input']!r:.60}"
    return f"{place}: {message}" if place else message


def parse_yaml(data: bytes, path: str) -> dict[str, Any]:
    try:
        tree = yaml.safe_load(data)
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{path} is not YAML in UTF-8: {' '.join(str(error).split())}") from error
    if not isinstance(tree, dict | None):
        raise UserError(f"{path} must hold 'name: value' lines.")
    return tree or {}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def described(settings: BaseModel, indent: str = "") -> Iterator[str]:
    """Yield the settings as lines of YAML, each under its description."""
    values = settings.model_dump(mode="json")
    for name, field in type(settings).model_fields.items():
        section = getattr(settings, name)
        if isinstance(section, BaseModel):
            yield f"\n{name}:"
            yield from described(section, "  ")
        else:
            # With None, PyYAML writes a list on one line, but a lone value in braces.
            flow = None if isinstance(values[name], list) else False
            for line in (field.description or "").splitlines():
                yield f"{indent}# {line.strip()}"
            yield indent + yaml.safe_dump({name: values[name]}, default_flow_style=flow).strip()
