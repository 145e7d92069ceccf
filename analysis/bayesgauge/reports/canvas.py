"""What the plots share: their inputs, colours and treatment of users' text."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter
from matplotlib.transforms import ScaledTranslation

from bayesgauge.checks.result import Check
from bayesgauge.checks.validation import Validation
from bayesgauge.draws import DrawsLike, read_draws
from bayesgauge.references.compute import as_reference
from bayesgauge.references.reference import Reference
from bayesgauge.targets.adapters import AnyModel

if TYPE_CHECKING:
    import xarray as xr

type Source = AnyModel | Reference | Check | Validation
type Overlay = DrawsLike | dict[str, DrawsLike] | None

# Okabe and Ito's colours, which stay distinct under colour blindness. Black is the truth's.
_COLOURS = ("#0072B2", "#009E73", "#D55E00", "#CC79A7", "#E69F00", "#56B4E9", "#999999")
_LONGEST_LABEL = 96
_PAD = "\0"
_NARROW = 4.5  # inches


@dataclass(frozen=True, eq=False)
class Subject:
    """A reference, and each method's draws as (draws, parameters)."""

    reference: Reference
    draws: dict[str, np.ndarray]
    fits: dict[str, xr.Dataset]  # the group "fit" of the methods that have a Gaussian there
    are_of_prior: bool  # whether there are draws, and all are from the prior

    @classmethod
    def of(cls, source: Source, draws: Overlay = None) -> Subject:
        """``source`` is a model, reference, check or validation; ``draws`` may be a dict."""
        trees: Mapping[str, DrawsLike | None]
        if isinstance(source, Validation | Check):
            reference = source.reference
            trees = {name: check.draws for name, check in checks_of(source).items()}
        else:
            reference, trees = as_reference(source), {}
        if draws is not None:
            trees = draws if type(draws) is dict else {"draws": draws}
        flat, fits, of_prior = {}, {}, []
        for name, tree in trees.items():
            if tree is not None:
                read = read_draws(tree, reference.parts.layout, reference.parts.variables_of_model)
                if np.isfinite(read.flat).all():
                    flat[name] = read.resampled()
                of_prior.append(set(read.tree.children) & {"prior", "posterior"} == {"prior"})
                if "covariance" in read.tree.children.get("fit", ()):
                    fits[name] = read.tree["fit"].to_dataset()
        return cls(reference, flat, fits, bool(of_prior) and all(of_prior))


def checks_of(result: Validation | Check) -> Mapping[str, Check]:
    return {"draws": result} if isinstance(result, Check) else result


def colours[Name](names: Collection[Name]) -> dict[Name, str]:
    """Our three methods keep their colours in every plot."""
    ours: list[object] = ["nuts", "metropolis", "laplace"]
    order = (
        ours + [name for name in names if name not in ours]
        if set(ours) & set(names)
        else list(names)
    )
    return {name: _COLOURS[order.index(name) % len(_COLOURS)] for name in names}


def line_style(number: int) -> str:
    """Once the colours have all been used, they come again with other marks and lines."""
    return ("o-", "s--", "^:")[number // len(_COLOURS) % 3]


def spaced(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).astype(int)]


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    return ax


def is_narrow(drawn: Axes | Figure) -> bool:
    """Whether it is, or is in, a figure for a phone."""
    return drawn.figure.bbox.width < _NARROW * drawn.figure.dpi


def plain(text: object, width: int = 36) -> str:
    """Wrap a name, and keep matplotlib from reading $ as mathematics, or a first _ as "hide"."""
    text = _padded(str(text))
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL // 2]}…{text[-_LONGEST_LABEL // 2 :]}"
    if len(text) > width:
        text = textwrap.fill(re.sub(r",(?=[^\s\d])", ", ", text), width)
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


def plain_numbers(axis: Axis) -> None:
    """Write 1000 and not 10³, whose exponent is too small to read."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))


@cache
def _font_with(character: str) -> str | None:
    """An installed font for a character that the default font lacks."""

    def has_it(path: str) -> bool:
        return bool(font_manager.get_font(path).get_char_index(ord(character)))

    if has_it(font_manager.findfont(font_manager.FontProperties())):
        return None
    fonts = (font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name)
    return next((font.name for font in fonts if font.weight == 400 and has_it(font.fname)), None)
