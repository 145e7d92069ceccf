"""Each parameter's true density, with histograms of the draws."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import signal, special, stats

from bayesgauge.reports.canvas import colours, finish, new_figure, panels, plain, shared_key
from bayesgauge.reports.subject import Names, Overlay, Source, Subject, indices_of
from bayesgauge_models.core.distributions import Marginal

MOST_MARGINALS = 12
_BINS = 45
_SMOOTHING_WINDOW, _MOST_NOISE = 35, 0.35  # steps of 0.05 in the normal score; a log ratio


def marginals(
    source: Source,
    draws: Overlay = None,
    *,
    names: Names = None,
    ax: Axes | np.ndarray | None = None,
) -> np.ndarray:
    """Draw each true marginal density over a histogram of each method's draws.

    By default it shows up to 12 parameters, those whose means are furthest off. ``ax`` is one
    axes for each of them; the result is an array of axes.

    >>> coin = bg.BetaBinomial(1, 12)
    >>> [ax] = bg.plots.marginals(coin, bg.laplace(coin, random_seed=1))
    """
    subject, room = Subject.of(source, draws), MOST_MARGINALS if ax is None else np.array(ax).size
    if names is None:
        indices = sorted(furthest_off(subject)[:room])
    else:
        indices = indices_of(subject.reference, names)
    if ax is None:
        return draw_marginals(subject, indices, new_figure((8, 3)))
    if room < len(indices):
        raise ValueError(f"ax holds {room} axes, but {len(indices)} parameters are to be drawn.")
    return draw_marginals(subject, indices, np.array(ax).ravel())


def furthest_off(subject: Subject, judged_worst: Sequence[str] = ()) -> list[int]:
    """Return the parameters that vary, worst first: as they were judged, or else by their means."""
    reference = subject.reference
    with np.errstate(all="ignore"):
        errors = [(t.mean(axis=0) - reference.mean) / reference.sd for t in subject.draws.values()]
    worst = np.nan_to_num(np.abs([np.zeros(len(reference.mean)), *errors]).max(axis=0))
    places = {name: index for index, name in enumerate(reference.names)}
    order = [places[name] for name in judged_worst] or np.argsort(-worst, kind="stable")
    varies = reference.parts.varies
    return [index for index in order if varies[index]]


def draw_marginals(subject: Subject, indices: list[int], where: Figure | np.ndarray) -> np.ndarray:
    names = [subject.reference.names[index] for index in indices]
    each = panels(where, names) if isinstance(where, Figure) else where
    for index, name, ax in zip(indices, names, each, strict=False):
        _draw_one(subject, index, ax)
        ax.set_yticks([])
        ax.locator_params(axis="x", nbins=4)
        ax.ticklabel_format(axis="x", scilimits=(-3, 5), useOffset=False)
        is_alone = len(names) == 1
        finish(ax, legend=is_alone, xlabel=plain(name, 36 if is_alone else 20))
    if len(names) > 1:
        shared_key(each[0])
    return each


def _draw_one(subject: Subject, index: int, ax: Axes) -> None:
    truth = subject.reference.parts
    marginal = subject.reference.marginal(truth.layout.names[index])
    columns = {method: theta[:, index] for method, theta in subject.draws.items()}
    # Of a tail with no variance little is shown, or the bulk would be a spike.
    tail = 0.002 if np.isfinite(truth.sd[index]) else 0.05
    ends = marginal.ppf([tail, 1 - tail])
    seen = np.array([ends, *(np.quantile(x, [tail, 1 - tail]) for x in columns.values())])
    width = np.ptp(ends) or 1
    low, high = np.clip([seen.min(), seen.max()], ends[0] - width, ends[1] + width)
    points = truth.sample() if truth.sample and not truth.has_exact_marginals else None
    if points and high - low < _BINS and not np.any(points.theta[:, index] % 1):
        # Whole numbers have probabilities, and no density.
        edges = np.arange(np.floor(low) - 0.5, np.ceil(high) + 1)
        x, style = edges[1:] - 0.5, "o"
        heights, _ = np.histogram(points.theta[:, index], edges, weights=points.weights)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    else:
        edges, x, style = np.linspace(low, high, _BINS + 1), np.linspace(low, high, 300), "-"
        heights = marginal.pdf(x) if truth.has_exact_marginals else _smoothed(marginal, x)
    for method, colour in colours(columns).items():
        density = np.histogram(columns[method], edges)[0] / len(columns[method]) / np.diff(edges)
        ax.stairs(density, edges, color=colour, linewidth=1.3, label=plain(method))
    ax.plot(x, heights, style, color="black", linewidth=1.3, markersize=4, label="truth")


def _smoothed(marginal: Marginal, x: np.ndarray) -> np.ndarray:
    """A density that is read from weighted points, with their noise taken out.

    The log of the quantile's slope against the normal score is nearly straight, so a local
    parabola follows it. Where it is not, as between two peaks, the density is left as it is.
    """
    scores = np.arange(-3.0, 3.01, 0.05)
    quantiles = marginal.ppf(special.ndtr(scores))
    if np.any(np.diff(quantiles) <= 0):
        return marginal.pdf(x)
    log_slopes, middles = np.log(np.diff(quantiles) / np.diff(scores)), scores[1:] - 0.025
    smooth = signal.savgol_filter(log_slopes, _SMOOTHING_WINDOW, 2)
    if np.abs(smooth - log_slopes)[np.abs(middles) < 2].max() > _MOST_NOISE:
        return marginal.pdf(x)
    log_density = stats.norm.logpdf(middles) - smooth
    centres = (quantiles[1:] + quantiles[:-1]) / 2
    return np.exp(np.interp(x, centres, log_density, left=np.nan, right=np.nan))
