"""
Puts results in the manual. A page asks for a figure by having a row of a table that starts with
its name in backquotes, and for its plot by linking to it. With the name alone in its cell, a row
under the heading BRIEF_TABLE gets the whole measure in brief. All else on the page stays as it is.
"""

import re
from pathlib import Path

from bench.monitors import FIRECRACKER
from bench.plots import plot
from bench.report import Result, number

PAGES = ("docs/performance.md", "docs/benchmarks.md")
BRIEF_TABLE = "| Load | MiB for each CPU-second |"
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


def brief_of(measure: list[Result]) -> str:
    """Each figure's median with its ratio to Firecracker's, and the first's to the floor's."""
    def ratio(result: Result, case: str) -> str:
        return f"{result.ratio_to(case):.2f}" if case in result.summaries else ""

    def cell(result: Result) -> str:
        text = f"{number(result.first.median)} ({ratio(result, FIRECRACKER.name) or 'no peer'})"
        return f"**{text}**" if result.misses_a_target else text

    first = measure[0]
    return row(f"`{first.figure.name}`", *map(cell, measure), ratio(first, "floor"),
               f"{first.first.spread:.0%}", first.conditions.capitalize())


def headline_of(result: Result) -> str:
    figure = result.figure
    ours, theirs = (f"{number(it.median)} {figure.unit}".replace(" 1/", "/") if it else ""
                    for it in (result.first, result.summaries.get(FIRECRACKER.name)))
    return row(figure.title, ours, theirs, result.place.capitalize())


def replace_rows(page: Path, start: str, rows: str, table: str = "") -> None:
    """The row that starts so, and those after it that have no first cell, in any table or one."""
    pattern = rf"^\| {re.escape(start)}.*\n(\| \|.*\n)*"
    page.write_text("".join(
        re.sub(pattern, lambda match: rows, block, flags=re.M) if block.startswith(table) else block
        for block in re.split(r"(?<=\n\n)", page.read_text())))


def publish(checkout: Path, setting: dict[str, str], measures: list[list[Result]]) -> None:
    results = [result for measure in measures for result in measure]
    for page in (checkout / name for name in PAGES):
        for name, text in setting.items():
            replace_rows(page, f"{name} |", row(name, text))
        for measure in filter(None, measures):
            replace_rows(page, f"`{measure[0].figure.name}` |", brief_of(measure), BRIEF_TABLE)
        for result in results:
            replace_rows(page, f"`{result.figure.name}`:", rows_of(result))
            if f"]({(link := f'plots/{result.figure.name}.svg')})" in page.read_text():
                (page.parent / link).write_text(plot(result))
    for result in results:
        replace_rows(checkout / "README.md", f"{result.figure.title} |", headline_of(result))
