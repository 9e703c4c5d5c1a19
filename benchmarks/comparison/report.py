"""A run as Markdown, and as an SVG chart."""

import math
from html import escape

from .targets import KIB, MIB, PINGPONG, TARGETS, Cell, Line, Results, Target, Verdict, cell_of, our_name, targets_of

COLOURS = {"met": "#1a7f64", "missed": "#d1541c", "reported": "#8c959f"}


def cell_label(cell: Cell) -> str:
    unit, name = next(each for each in ((MIB, "MiB"), (KIB, "KiB"), (1, "B")) if cell.size % each[0] == 0)
    return (
        f"{cell.medium} {cell.work} {'round trip' if cell.test == PINGPONG else 'stream'}, {cell.size // unit} {name}"
    )


def label(target: Target) -> str:
    return cell_label(target.cell) + ("" if target.dispatcher == "loop" else ", default dispatcher")


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def figure(cell: Cell, value: float | None) -> str:
    if value is None:
        return ""
    if cell.test == PINGPONG:
        return f"{number(value)} µs" if value < 1000 else f"{number(value / 1e3)} ms"
    return f"{number(value / 1e6)} M/s" if cell.size <= 4 * KIB else f"{number(value * cell.size / 1e9)} GB/s"


def bound(target: Target) -> str:
    return "" if target.limit is None else f"{'≤' if target.cell.test == PINGPONG else '≥'} {target.limit:g}"


def row(*columns: object) -> str:
    return "| " + " | ".join(map(str, columns)) + " |"


def verdicts(results: Results) -> list[Verdict]:
    """For the targets of the cells in which we ran."""
    return [
        results.judge(target)
        for cell in sorted(results.cells)
        if results.median(cell, our_name(cell.medium, "loop"))
        for target in targets_of(cell)
    ]


def markdown(lines: list[Line]) -> str:
    results = Results(lines)
    judged = verdicts(results)
    text = [f"`{line['command']}` on {line['machine']}.\n" for line in lines if "machine" in line]
    text += [row("Cell", "Tensorferry", "Against", "Its figure", "Ratio", "Target", "Result")]
    text += ["|---|--:|---|--:|--:|--:|---|"]
    for verdict in judged:
        target, cell = verdict.target, verdict.target.cell
        ratio = "" if verdict.ratio is None else number(verdict.ratio)
        result = "**missed**" if verdict.result == "missed" else verdict.result
        ours, theirs = figure(cell, verdict.ours), figure(cell, verdict.theirs)
        text.append(row(label(target), ours, verdict.rival, theirs, ratio, bound(target), result))
    met = sum(verdict.result == "met" for verdict in judged)
    total = sum(target.limit is not None for target in TARGETS)
    missed = sum(verdict.result == "missed" for verdict in judged)
    text.append(f"\nOf {total} targets, {met} met, {missed} missed and {total - met - missed} not measured.\n")
    text += [
        f"- Failed in round {line['round']}: {line['peer']}, {cell_label(cell_of(line))}."
        for line in lines
        if "failure" in line
    ]
    return "\n".join([*text, "", *all_medians(results)])


def all_medians(results: Results) -> list[str]:
    text = [row("Cell", "Who", "Median", "p99", "Lowest", "Highest", "Rounds"), "|---|---|--:|--:|--:|--:|--:|"]
    for cell, by_name in sorted(results.cells.items()):
        for name in sorted(by_name, key=lambda each: cell.cost(results.median(cell, each) or math.inf)):
            values = [line[cell.figure] for line in by_name[name]]
            p99 = results.median(cell, name, "rtt_p99_us") if cell.test == PINGPONG else None
            figures = (figure(cell, each) for each in (results.median(cell, name), p99, min(values), max(values)))
            text.append(row(cell_label(cell), name, *figures, len(values)))
    return text


def chart(lines: list[Line]) -> str:
    """A bar for each ratio, on a log scale and turned so that right is always better."""
    bars = [(v, v.ratio) for v in verdicts(Results(lines)) if v.ratio]
    left, span, top, step, octaves = 370, 440, 64, 22, 5
    bottom = top + step * len(bars)

    def x(speed_up: float) -> float:
        return round(left + span / 2 * (1 + max(-1, min(1, math.log2(speed_up) / octaves))), 1)

    def text(at: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    svg = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="1160" height="{bottom + 36}"'
        ' font-family="sans-serif" font-size="13" fill="#24292f">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="16" y="26" font-size="16" font-weight="bold">How many times as fast Tensorferry is</text>',
        text(16, 46, "Ratios of medians from one run; right is faster. A black tick marks the target."),
    ]
    for power in range(-4, 5, 2):
        svg.append(f'<path d="M{x(2**power)} {top}V{bottom}" stroke="{"#d8dee4" if power else "#57606a"}"/>')
        svg.append(text(x(2**power), bottom + 18, f"{2**power}" if power >= 0 else f"1/{2**-power}", "middle"))
    for index, (verdict, ratio) in enumerate(bars):
        target, y = verdict.target, top + step * index
        speed_up = 1 / target.cell.cost(ratio)
        svg.append(text(left - 10, y + 15, label(target), "end"))
        svg.append(f'<path d="M{x(1)} {y + 11}H{x(speed_up)}" stroke="{COLOURS[verdict.result]}" stroke-width="13"/>')
        if target.limit:
            tick = x(1 / target.cell.cost(target.limit))
            svg.append(f'<path d="M{tick} {y + 2}v18" stroke="black" stroke-width="2"/>')
        svg.append(text(left + span + 10, y + 15, f"{number(speed_up)} × {verdict.rival}, {verdict.result}"))
    return "\n".join([*svg, "</svg>\n"])
