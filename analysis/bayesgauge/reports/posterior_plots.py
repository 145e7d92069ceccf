"""The true posterior of two parameters as a map, with each method's answer drawn over it."""

from __future__ import annotations

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy import ndimage

from bayesgauge.references.reference import Reference
from bayesgauge.reports.canvas import axes, colours, finish, plain
from bayesgauge.reports.subject import Names, Overlay, Source, Subject, indices_of, spaced
from bayesgauge_models.base import Model
from bayesgauge_models.core.arguments import whole_number
from bayesgauge_models.core.capabilities import HasClosedForm
from bayesgauge_models.core.limits import MAX_GRID_SIDE, require_at_most

_CONTOUR_MASSES = (0.99, 0.9, 0.5)
_LOG_DENSITY_SHOWN = 9.0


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
    pair = pair_of(subject.reference, names)
    chosen = [subject.reference.names[index] for index in pair]
    ax = landscape(subject.reference, pair, axes(ax), grid)
    for name, colour in colours(subject.draws).items():
        across, up = spaced(subject.draws[name], 250)[:, pair].T
        ax.scatter(across, up, s=5, color=colour, alpha=0.7, linewidths=0, label=plain(name))
        fit = subject.fits.get(name)
        if fit is not None and set(chosen) <= set(fit["parameter"].values):
            ax.plot(*ellipse(fit, chosen), color=colour, label=f"{plain(name)} 90%")
    return finish(ax)


def pair_of(reference: Reference, names: Names) -> list[int]:
    if len(pair := indices_of(reference, names)) != 2:
        raise ValueError(f"A heat map needs two parameters; got {len(pair)}. Use plots.marginals.")
    return pair


def contour_levels(log_density: np.ndarray) -> np.ndarray:
    """Return the heights on an even grid above which lie 99%, 90% and 50% of the mass."""
    ordered = np.sort(log_density.ravel())[::-1]
    mass = np.cumsum(np.exp(ordered - ordered[0]))
    return np.unique(ordered[np.searchsorted(mass / mass[-1], _CONTOUR_MASSES)])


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
    levels = contour_levels(log_density)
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
