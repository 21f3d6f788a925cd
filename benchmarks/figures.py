"""What the benchmarks' command lines have in common."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def shared_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--json", action="store_true")
    return parser


def print_figures(figures: Mapping[str, Any], as_json: bool) -> None:
    """Lists of rows become Markdown tables."""
    if as_json:
        print(json.dumps(figures, indent=1))
        return
    for name, value in figures.items():
        if isinstance(value, list) and isinstance(value[0], dict):
            for row in [list(value[0]), ["---"] * len(value[0]), *(r.values() for r in value)]:
                print("|", " | ".join(map(str, row)), "|")
        else:
            print(f"{name}: {value}")
