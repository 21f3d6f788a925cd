"""What the benchmarks' command lines have in common."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def plain_parser(description: str | None) -> argparse.ArgumentParser:
    """Make a parser whose help keeps the lines of a module's docstring."""
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )


def figure_options(description: str | None) -> argparse.ArgumentParser:
    """Make the parser of a benchmark that ends with `print_figures`."""
    parser = plain_parser(description)
    parser.add_argument("--json", action="store_true")
    return parser


def with_training_options(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    """Add the options of a benchmark that trains, and keeps what it has trained."""
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    return parser


def print_figures(figures: Mapping[str, Any], as_json: bool) -> None:
    """Print each figure on a line, and each list of rows as a Markdown table, or all as JSON."""
    if as_json:
        print(json.dumps(figures, indent=1))
        return
    for name, value in figures.items():
        if isinstance(value, list) and isinstance(value[0], dict):
            print_header(*value[0])
            for row in value:
                print_row(*row.values())
        else:
            print(f"{name}: {value}")


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
