"""
Puts results in the manual. A page asks for a figure by having a row of a table that starts with
its name in backquotes, and for its plot by linking to it. All else on the page stays as it is.
"""

import re
from pathlib import Path

from bench.monitors import FIRECRACKER
from bench.plots import plot
from bench.report import Result, number

PAGES = ("docs/performance.md", "docs/benchmarks.md")
VERDICTS = {True: "met", False: "**missed**", None: "not judged"}


def row(*cells: str) -> str:
    return "|" + "|".join(f" {cell} " if cell else " " for cell in cells) + "|\n"


def rows_of(result: Result) -> str:
    figure, text = result.figure, ""
    targets = "; ".join(f"{result.describe(it)}: {VERDICTS[result.meets(it)]}"
                        for it in figure.targets)
    for name, it in result.summaries.items():
        cells = (name, number(it.median), number(it.p99), f"{it.spread:.0%}")
        if text:
            text += row("", *cells, number(result.ratio_to(name)), "", "")
        else:
            text = row(f"`{figure.name}`: {figure.title}, {figure.unit}", *cells, "",
                       targets[:1].upper() + targets[1:], result.conditions.capitalize())
    return text


def headline_of(result: Result) -> str:
    figure = result.figure
    ours, theirs = (f"{number(it.median)} {figure.unit}".replace(" 1/", "/") if it else ""
                    for it in (result.first, result.summaries.get(FIRECRACKER.name)))
    return row(figure.title, ours, theirs, result.place.capitalize())


def replace_rows(page: Path, start: str, rows: str) -> None:
    """The row that starts so, and those after it that have no first cell."""
    pattern = rf"^\| {re.escape(start)}.*\n(\| \|.*\n)*"
    page.write_text(re.sub(pattern, lambda match: rows, page.read_text(), flags=re.M))


def publish(checkout: Path, setting: dict[str, str], results: list[Result]) -> None:
    for page in (checkout / name for name in PAGES):
        for name, text in setting.items():
            replace_rows(page, f"{name} |", row(name, text))
        for result in results:
            replace_rows(page, f"`{result.figure.name}`:", rows_of(result))
            if f"]({(link := f'plots/{result.figure.name}.svg')})" in page.read_text():
                (page.parent / link).write_text(plot(result))
    for result in results:
        replace_rows(checkout / "README.md", f"{result.figure.title} |", headline_of(result))
