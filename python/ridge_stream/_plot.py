"""A column's partial dependence, drawn with matplotlib. Names are never taken for its mathematical text."""

from typing import Any

import numpy as np

try:
    import matplotlib.dates
    from matplotlib import pyplot
except ImportError as error:
    raise ImportError("plot needs matplotlib; install it, or the extra ridge-stream[plot]") from error

# The share of the axes' height that the tallest bar of rows takes.
_ROWS_HEIGHT = 0.16


def _literal(text: str) -> str:
    return text.replace("$", r"\$")


def _draw_levels(ax: Any, levels: list[str], curves: list[Any]) -> list[Any]:
    """Bars from the mean prediction, with whiskers."""
    places, height = np.arange(len(levels)), 0.8 / len(curves)
    drawn = []
    for number, curve in enumerate(curves):
        values, bounds = np.array(curve["values"]), np.array(curve["bounds"])
        whiskers = np.abs(bounds.T - values) if len(bounds) else None
        middles = places + (number + 0.5) * height - 0.4
        drawn.append(ax.barh(middles, values - curve["mean"], height, left=curve["mean"], xerr=whiskers))
    ax.use_sticky_edges = False
    ax.set_yticks(places, [_literal(level) for level in levels])
    ax.yaxis.set_inverted(True)
    return drawn


def _draw_numbers(ax: Any, points: Any, shares: list[float], curves: list[Any]) -> list[Any]:
    """A line with its band, above grey bars for where the rows lie."""
    drawn = []
    for curve in curves:
        drawn += ax.plot(points, curve["values"])
        if curve["bounds"]:
            ax.fill_between(points, *np.array(curve["bounds"]).T, color=drawn[-1].get_color(), alpha=0.2, linewidth=0)
    edges, heights = np.linspace(points[0], points[-1], len(shares) + 1), np.array(shares) / max(shares)
    style = {"align": "edge", "color": "grey", "alpha": 0.3, "transform": ax.get_xaxis_transform()}
    limits = ax.get_ylim()
    ax.bar(edges[:-1], _ROWS_HEIGHT * heights, np.diff(edges), **style)
    ax.set_ylim(limits)
    return drawn


def _draw_part(ax: Any, part: Any, quantity: str) -> None:
    ((kind, points),), curves = part["points"].items(), part["curves"]
    labels = [_literal(part["name"]), _literal(f"{quantity} of {curves[0]['name']}") if len(curves) == 1 else quantity]
    if kind == "levels":
        drawn = _draw_levels(ax, points, curves)
        labels.reverse()
    elif kind == "times":
        days = matplotlib.dates.date2num(np.array(points).astype("datetime64[s]"))  # type: ignore[no-untyped-call, unused-ignore]
        drawn = _draw_numbers(ax, days, part["shares"], curves)
        ax.xaxis_date()
        ax.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call, unused-ignore]
    else:
        drawn = _draw_numbers(ax, points, part["shares"], curves)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    if len(curves) > 1:
        ax.legend(drawn, [_literal(curve["name"]) for curve in curves])
    rows = None if part["basis"] == "summaries" else part["basis"]["rows"]
    basis = "the model's summaries" if rows is None else f"{rows['used']:,} rows"
    sample = f" of {rows['given']:,}" if rows is not None and rows["used"] < rows["given"] else ""
    ax.set_title(f"averaged over {basis}{sample}", fontsize="small", loc="right")


def draw(parts: list[Any], quantity: str, ax: Any) -> Any:
    """Draws each of the library's `parts` on axes of its own, and returns those."""
    if ax is None:
        _, ax = pyplot.subplots(1, len(parts), figsize=(5.5 * len(parts), 4), layout="constrained")
    if np.size(ax) != len(parts):
        names = ", ".join(repr(part["name"]) for part in parts)
        raise ValueError(f"this column takes {len(parts)} axes, for {names}; give that many, or name one of its cycles")
    for axes, part in zip(np.ravel(ax), parts, strict=True):
        _draw_part(axes, part, quantity)
    return ax
