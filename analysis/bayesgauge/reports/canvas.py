"""What the plots share: their axes, colours, keys and treatment of users' text."""

from __future__ import annotations

import math
import re
import textwrap
import unicodedata
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import ScaledTranslation

# Okabe and Ito's colours, which stay distinct under colour blindness. Black is the truth's.
COLOURS = ("#0072B2", "#009E73", "#D55E00", "#CC79A7", "#E69F00", "#56B4E9", "#999999")
BLUE, RED, BAND = COLOURS[0], COLOURS[2], "#e3efe3"
_OUR_METHODS = ("nuts", "metropolis", "laplace")
_LONGEST_LABEL = 96
_PAD = "\0"
_NARROW = 4.5  # inches


class OwnFigure(Figure):
    """One that we made, and so may resize. A user's figure keeps its size."""


def new_figure(size: tuple[float, float] = (6.4, 4.4)) -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained", FigureClass=OwnFigure)


def axes(ax: Axes | None) -> Axes:
    return new_figure().add_subplot() if ax is None else ax


def set_height(ax: Axes, inches: float) -> None:
    if isinstance(ax.figure, OwnFigure):
        ax.figure.set_figheight(inches)


def is_narrow(drawn: Axes | Figure) -> bool:
    """Whether it is, or is in, a figure for a phone."""
    return drawn.figure.bbox.width < _NARROW * drawn.figure.dpi


def panels(figure: Figure, names: Sequence[str]) -> np.ndarray:
    """Give a figure the height for a small axes for each name, and return them."""
    columns = min(len(names), 2 if is_narrow(figure) or len(names) == 4 else 3)
    rows, lines = math.ceil(len(names) / columns), max(plain(n, 20).count("\n") for n in names)
    figure.set_figheight(0.6 + rows * (1.2 + 0.1 * figure.get_figwidth() + 0.2 * lines))
    return np.array([figure.add_subplot(rows, columns, at + 1) for at in range(len(names))])


def halves(figure: Figure, count: int, inches: float) -> np.ndarray:
    """Return one axes or two of that height: side by side, or on a phone one above the other."""
    rows, columns = (count, 1) if is_narrow(figure) else (1, count)
    figure.set_figheight(rows * inches)
    return figure.subplots(rows, columns, squeeze=False).ravel()


def label_rows(ax: Axes, names: Collection[object], inches_a_row: float, other: float) -> None:
    """Name the rows from the top down, and find the height for them and for ``other`` inches."""
    labels = [plain(name, 16 if is_narrow(ax) else 32) for name in names]
    ax.set_yticks(range(len(labels)), labels, fontsize="small")
    ax.set_ylim(len(labels) - 0.5, -0.5)
    lines = 1 + max(label.count("\n") for label in labels)
    set_height(ax, other + len(labels) * max(inches_a_row, 0.08 + 0.16 * lines))


def logarithmic_beyond(axis: Axis, linear: float, reach: float) -> str:
    """Compress an axis outside ±``linear``, and return the words that its label must end with."""
    decades_a_tick = np.log10(reach / linear) // (2 if is_narrow(axis.axes) else 4) + 1
    set_scale = axis.axes.set_xscale if isinstance(axis, XAxis) else axis.axes.set_yscale
    set_scale("symlog", linthresh=linear, linscale=decades_a_tick)
    axis.axes.autoscale_view()
    ticks = linear * 10 ** (decades_a_tick * np.arange(4))
    axis.set_major_locator(FixedLocator([*-ticks[::-1], 0, *ticks]))
    plain_numbers(axis)
    return f"\n(logarithmic beyond ±{linear:g})"


def plain_numbers(axis: Axis) -> None:
    """Write 1,000 and not 10³, whose exponent is too small to read."""
    axis.set_major_formatter("{x:,.8g}")
    axis.minorticks_off()


def colours[Name](names: Collection[Name]) -> dict[Name, str]:
    """Our three methods keep their colours in every plot."""
    first = _OUR_METHODS if set(_OUR_METHODS) & set(names) else ()
    order = list(dict.fromkeys([*first, *names]))
    return {name: COLOURS[order.index(name) % len(COLOURS)] for name in names}


def plain(text: object, width: int = 36) -> str:
    """Wrap a name, and keep matplotlib from reading $ as mathematics, or a first _ as "hide"."""
    text = _padded(str(text))
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL // 2]}…{text[-_LONGEST_LABEL // 2 :]}"
    if len(text) > width:
        text = re.sub(r",(?=[^\s\d])", ", ", text)
        even = math.ceil(len(text) / math.ceil(len(text) / width))  # or a bracket may stand alone
        text = textwrap.fill(text, width if " " in text else even)
    text = text.replace(_PAD, "").rstrip("\n")
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def _padded(text: str) -> str:
    """Follow each wide character, such as 体, by a pad, so that the length is the width."""
    return "".join(each + _PAD * (unicodedata.east_asian_width(each) in "WF") for each in text)


def finish(ax: Axes, legend: bool = True, **labels: str) -> Axes:
    ax.set(**labels)
    ax.spines[["top", "right"]].set_visible(False)
    # A multiplier such as 1e-4 stands under the ticks, so the label makes room for it.
    ticks = ax.xaxis.get_major_formatter()
    ticks.format_ticks(list(ax.get_xticks()))
    if has_multiplier := bool(ticks.get_offset()):
        ax.xaxis.labelpad = 1.4 * rcParams["font.size"]
    if legend and (names := ax.get_legend_handles_labels()[1]):
        # The key goes under the axis and its label, where it can cover nothing.
        lines = 2.8 + has_multiplier + ax.get_xlabel().count("\n")
        below = ScaledTranslation(0, -lines * rcParams["font.size"] / 60, ax.figure.dpi_scale_trans)
        inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
        anchor = {"bbox_to_anchor": (0.5, 0), "bbox_transform": ax.transAxes + below}
        ax.legend(loc="upper center", **anchor, **_key_style(names, inches))
    for text in ax.findobj(Text):
        if others := {_font_with(char) for char in text.get_text() if not char.isascii()} - {None}:
            text.set_fontfamily([*rcParams["font.family"], *sorted(map(str, others))])
    return ax


def shared_key(ax: Axes) -> None:
    """Put the key of one panel above them all."""
    figure, (handles, labels) = ax.figure, ax.get_legend_handles_labels()
    style = _key_style(labels, figure.bbox.width / figure.dpi)
    style["loc"] = "outside upper center" if figure.get_constrained_layout() else "upper center"
    figure.legend(handles, labels, **style)


def _key_style(names: list[str], inches: float) -> dict[str, Any]:
    """Return the options of a legend with as many columns as fit."""
    longest = max(len(_padded(line)) for name in names for line in name.splitlines() or [""])
    columns = max(1, int(inches / (0.45 + 0.062 * longest)))
    spacing = {"columnspacing": 1, "handletextpad": 0.4, "handlelength": 1.5, "borderaxespad": 0}
    return {"ncols": columns, "fontsize": "small", "frameon": False, **spacing}


@cache
def _font_with(character: str) -> str | None:
    """An installed font for a character that the default font lacks."""

    def has_it(path: str) -> bool:
        return bool(font_manager.get_font(path).get_char_index(ord(character)))

    if has_it(font_manager.findfont(font_manager.FontProperties())):
        return None
    fonts = (font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name)
    return next((font.name for font in fonts if font.weight == 400 and has_it(font.fname)), None)
