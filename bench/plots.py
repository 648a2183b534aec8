"""A figure as a small SVG: a bar for each case's median, and a line on to its p99."""

from xml.sax.saxutils import escape

from bench.report import Result, number

WIDTH, ROW, BAR = 420, 20, 14
LABELS, BARS = 160, 200
OURS, THEIRS = "#2a7ab0", "#a9b1b8"


def plot(result: Result) -> str:
    """A p99 far beyond every median runs off the scale, so that it does not flatten the bars."""
    cases = result.summaries.values()
    longest = min(max(it.p99 for it in cases), 1.5 * max(it.median for it in cases))
    height = ROW * (len(cases) + 2) + 6
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="11">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<text x="6" y="16" font-weight="bold">{escape(result.figure.title)}</text>',
        f'<text x="6" y="32" fill="#555">{result.figure.unit}; {result.conditions}</text>',
    ]
    for row, (name, it) in enumerate(result.summaries.items(), 2):
        top = row * ROW
        median, p99 = (round(min(value / longest, 1) * BARS) for value in (it.median, it.p99))
        lines += [
            f'<text x="{LABELS - 6}" y="{top + 11}" text-anchor="end">{escape(name)}</text>',
            f'<path d="M{LABELS} {top + BAR // 2}h{p99}" stroke="#555"/>',
            f'<rect x="{LABELS}" y="{top}" width="{median}" height="{BAR}" '
            f'fill="{OURS if name.startswith("hutch") else THEIRS}"/>',
            f'<text x="{WIDTH - 6}" y="{top + 11}" text-anchor="end">{number(it.median)}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
