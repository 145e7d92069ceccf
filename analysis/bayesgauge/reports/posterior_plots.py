"""The true posterior, with each method's answer drawn over it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage, signal, special, stats

from bayesgauge.references.reference import Reference
from bayesgauge.reports.canvas import (
    Overlay,
    Source,
    Subject,
    axes,
    colours,
    finish,
    is_narrow,
    plain,
    shared_key,
    spaced,
)
from bayesgauge_models.base import Model
from bayesgauge_models.core.arguments import one_of, whole_number
from bayesgauge_models.core.capabilities import HasClosedForm
from bayesgauge_models.core.distributions import Marginal
from bayesgauge_models.core.limits import MAX_GRID_SIDE, require_at_most

type Names = str | Sequence[str] | None

MAX_MARGINALS = 12
_CONTOUR_MASSES = (0.99, 0.9, 0.5)
_LOG_DENSITY_SHOWN = 9.0
_SMOOTHING_WINDOW, _MOST_NOISE = 35, 0.35  # steps of 0.05 in the normal score; a log ratio


def posterior(
    source: Source,
    draws: Overlay = None,
    *,
    names: Names = None,
    grid: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Draw log g as a heat map, with true contours, the mode, the mean and any draws.

    ``source`` is a model, reference, check or validation. Laplace draws bring their 90% ellipse.
    With more than two parameters, the map is the marginal of the two in ``names``. The ``grid``
    x ``grid`` points follow the posterior, however wide it is.

    >>> model = bg.LogisticRegression([1, 2, 3, 4], [0, 1, 0, 1])
    >>> ax = bg.plots.posterior(model, bg.laplace(model, random_seed=1))
    """
    require_at_most(
        "grid points a side", whole_number("grid", grid, 10), MAX_GRID_SIDE, "Use fewer."
    )
    subject = Subject.of(source, draws)
    pair = indices_of(subject.reference, names)
    chosen = [subject.reference.names[index] for index in pair]
    ax = landscape(subject.reference, pair, axes(ax), grid)
    for name, colour in colours(subject.draws).items():
        across, up = spaced(subject.draws[name], 250)[:, pair].T
        ax.scatter(across, up, s=5, color=colour, alpha=0.7, linewidths=0, label=plain(name))
        fit = subject.fits.get(name)
        if fit is not None and set(chosen) <= set(fit["parameter"].values):
            ax.plot(*ellipse(fit, chosen), color=colour, label=f"{plain(name)} 90%")
    return finish(ax)


def indices_of(reference: Reference, names: Names, counts: tuple[int, ...] = (2,)) -> list[int]:
    """Return where the parameters to be drawn are. By default they are the first two."""
    names = [names] if isinstance(names, str) else names
    chosen = reference.names[:2] if names is None else list(dict.fromkeys(names))
    if len(chosen) not in counts:
        raise ValueError(f"A heat map needs two parameters; got {chosen}. Use plots.marginals.")
    return [reference.names.index(one_of("parameter", name, reference.names)) for name in chosen]


def landscape(
    reference: Reference,
    pair: list[int],
    ax: Axes,
    grid: int = 200,
    covering: np.ndarray | None = None,
) -> Axes:
    """Draw the true posterior, and fix the axes to show it and any ``covering`` (points, 2)."""
    x, y, log_density, is_joint = _surface(reference, pair, grid)
    peak = log_density.max()
    floor = peak - _LOG_DENSITY_SHOWN
    shown = np.maximum(log_density, floor)
    mesh = ax.pcolormesh(
        x, y, shown, cmap="Greys", vmin=floor, vmax=peak + 11, shading="gouraud", rasterized=True
    )
    bar = ax.figure.colorbar(
        mesh, ax=ax, label="log g" if is_joint else "log marginal density + constant"
    )
    bar.ax.set_ylim(floor, peak)
    ordered = np.sort(log_density.ravel())[::-1]
    mass = np.cumsum(np.exp(ordered - peak))
    levels = np.unique(ordered[np.searchsorted(mass / mass[-1], _CONTOUR_MASSES)])
    ax.contour(x, y, shown, levels, colors="black", linewidths=0.8, linestyles="solid")
    ax.plot([], [], color="black", linewidth=0.8, label="true 50, 90, 99%")
    if covering is not None:
        ax.update_datalim(covering)
        ax.autoscale_view()
    ax.set_autoscale_on(False)

    mark = partial(ax.plot, linestyle="", markeredgecolor="black")
    if is_joint:
        model, highest = reference.parts.model, log_density.argmax()
        known = model.peak() if isinstance(model, HasClosedForm) else None
        mode = (x.flat[highest], y.flat[highest]) if known is None else known[pair]
        mark(*mode, marker="^", color="white", markersize=13, label="mode")
    # The mean may be at the mode, so its mark is small enough to stand inside the mode's.
    mark(*reference.mean[pair], marker="o", color="gold", markersize=6, label="mean")
    across, up = (plain(reference.names[index]) for index in pair)
    ax.set(xlabel=across, ylabel=up)
    return ax


def _surface(
    reference: Reference, pair: list[int], grid: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    model = reference.parts.model
    if reference.parts.sample is None:
        raise ValueError(
            "This reference has no density to draw: it is made of moments, or was loaded without "
            "its model, which was code."
        )
    sample = reference.parts.sample()
    x, y = sample.theta[:, pair].T
    # A thin diagonal ridge would fall between the nodes of a square grid, so the grid leans.
    cov = np.cov(x, y, aweights=sample.weights)
    slope = cov[0, 1] / cov[0, 0] if cov[0, 1] ** 2 > 0.95 * cov[0, 0] * cov[1, 1] else 0.0
    edges = []
    for values in (x, y - slope * x):
        low, high = np.quantile(
            values, [5e-4, 1 - 5e-4], weights=sample.weights, method="inverted_cdf"
        )
        edges.append((low - 0.15 * (high - low), high + 0.1 * (high - low)))
    is_whole_plane = len(reference.names) == 2 and reference.parts.is_of_whole_model
    log_joint = model.log_joint if is_whole_plane and isinstance(model, Model) else None
    if log_joint:
        across, up = np.meshgrid(*(np.linspace(*ends, grid) for ends in edges), indexing="ij")
        points = np.stack([across, up + slope * across], axis=-1)
        log_density = log_joint(points[..., np.argsort(pair)])
    else:
        counts, *bins = np.histogram2d(
            x, y - slope * x, min(grid, 100), edges, weights=sample.weights
        )
        across, up = np.meshgrid(*((side[1:] + side[:-1]) / 2 for side in bins), indexing="ij")
        log_density = np.log(ndimage.gaussian_filter(counts, 1.5) + 1e-300)
    return across, up + slope * across, log_density, log_joint is not None


def ellipse(fit: xr.Dataset, names: list[str]) -> np.ndarray:
    """Return (2, points) round the central 90% of a Gaussian fit."""
    covariance = fit["covariance"].sel(parameter=names, parameter_bis=names).values
    sd = np.sqrt(np.diag(covariance))
    phase = np.arccos(np.clip(covariance[0, 1] / sd.prod(), -1, 1))
    turn = np.linspace(0, 2 * np.pi, 200)
    outline = np.sqrt(-2 * np.log(0.1)) * sd[:, None] * np.cos([turn, turn + phase])
    return fit["mode"].sel(parameter=names).values[:, None] + outline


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
    subject = Subject.of(source, draws)
    reference = subject.reference
    if names is None:
        names = furthest_off(subject, MAX_MARGINALS if ax is None else np.array(ax).size)
    names = [
        one_of("parameter", n, reference.names)
        for n in ([names] if isinstance(names, str) else names)
    ]
    if ax is None:
        from matplotlib import pyplot

        ax = panels(pyplot.figure(figsize=(8, 3), layout="constrained"), names)
    each = np.array(ax).ravel()
    if len(each) < len(names):
        raise ValueError(f"ax holds {len(each)} axes, but {len(names)} parameters are to be drawn.")
    for name, panel in zip(names, each, strict=False):
        index, marginal = reference.names.index(name), reference.marginal(name)
        ends = [marginal.ppf(np.array([0.001, 0.998]))]
        ends += [np.quantile(theta[:, index], [0.005, 0.995]) for theta in subject.draws.values()]
        width = np.ptp(ends[0])
        low, high = np.clip([np.min(ends), np.max(ends)], ends[0][0] - width, ends[0][1] + width)
        for method, colour in colours(subject.draws).items():
            values = subject.draws[method][:, index]
            counts, edges = np.histogram(values, 45, (low, high))
            density = counts / len(values) / np.diff(edges)
            panel.stairs(density, edges, color=colour, linewidth=1.3, label=plain(method))
        x = np.linspace(low, high, 300)
        is_exact = reference.parts.has_exact_marginals
        panel.plot(
            x,
            marginal.pdf(x) if is_exact else _smoothed(marginal, x),
            color="black",
            linewidth=1.3,
            label="truth",
        )
        panel.set_yticks([])
        panel.locator_params(axis="x", nbins=4)
        panel.ticklabel_format(axis="x", scilimits=(-3, 5))
        is_alone = len(names) == 1
        finish(panel, legend=is_alone, xlabel=plain(name, 36 if is_alone else 20))
    if len(names) > 1:
        shared_key(each[0])
    return each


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


def furthest_off(subject: Subject, most: int) -> list[str]:
    reference = subject.reference
    with np.errstate(all="ignore"):
        errors = [
            np.abs(t.mean(axis=0) - reference.mean) / reference.sd for t in subject.draws.values()
        ]
    worst = np.nan_to_num(np.max([np.zeros(len(reference.mean)), *errors], axis=0))
    order = [i for i in np.argsort(-worst, kind="stable") if reference.parts.varies[i]]
    return [reference.names[index] for index in sorted(order[:most])]


def panels(figure: Figure, names: Sequence[str]) -> np.ndarray:
    """Give a figure the height for a small axes for each name, and return them."""
    most = 3 if not is_narrow(figure) and len(names) != 4 else 2
    columns = min(len(names), most)
    rows, lines = -(-len(names) // columns), max(plain(name, 20).count("\n") for name in names)
    figure.set_figheight(0.6 + rows * (1.2 + 0.1 * figure.get_figwidth() + 0.2 * lines))
    return np.array([figure.add_subplot(rows, columns, at + 1) for at in range(len(names))])
