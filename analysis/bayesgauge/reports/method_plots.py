"""How the methods move, and what Bayes' rule multiplies: plots for a lecture."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from bayesgauge.methods.start import chosen_position
from bayesgauge.numerics.peak import climb
from bayesgauge.references.reference import Reference
from bayesgauge.reports.canvas import BLUE, RED, axes, finish, new_figure, plain
from bayesgauge.reports.posterior_plots import landscape, pair_of
from bayesgauge.reports.subject import Names, Source, indices_of, reference_of
from bayesgauge.targets.adapters import density_for_methods
from bayesgauge.targets.density import Derivatives
from bayesgauge_models.base import Model
from bayesgauge_models.core.arguments import whole_number

_SHORTEST_STEP = 0.01  # in posterior sds; a shorter one could not be seen
_GRID = 150
_LEAST_HEIGHT_SEEN = 0.01
_MOST_WIDTHS_OF_A_PRIOR = 2.0  # of the posterior, on either side: further, it would be a speck


def path(
    source: Source,
    draws: xr.DataTree,
    *,
    steps: int = 100,
    chain: int = 0,
    names: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a chain's first ``steps`` steps over the posterior, with the proposals it rejected.

    ``draws`` are those of ``bg.metropolis`` with a ``start``. ``names`` chooses two parameters.

    >>> model = bg.LogisticRegression([1, 2, 3, 4], [0, 1, 0, 1])
    >>> draws = bg.metropolis(model, start=[4, 3], scale=1, tune=0, draws=100, random_seed=1)
    >>> ax = bg.plots.path(model, draws)
    """
    if "proposals" not in getattr(draws, "children", ()) or draws["posterior"].attrs["thin"] > 1:
        raise ValueError(
            "A path needs every step with its proposal. Take the draws with "
            "bg.metropolis(model, start=..., thin=1)."
        )
    reference = reference_of(source)
    pair, layout = pair_of(reference, names), reference.parts.layout
    if whole_number("chain", chain, 0) >= (chains := draws["posterior"].sizes["chain"]):
        raise ValueError(f"chain must be under {chains}, the number of chains; got {chain}.")
    first = draws.isel(chain=[chain], draw=slice(whole_number("steps", steps)))
    start, visited, proposed = (
        layout.flatten(first[group].to_dataset())[0][:, pair]
        for group in ("start", "posterior", "proposals")
    )
    is_rejected = ~np.ravel(first["sample_stats/accepted"])
    walked, rejected = np.vstack([start, visited]), proposed[is_rejected]

    ax = landscape(reference, pair, axes(ax), covering=np.vstack([walked, rejected]))
    # A rejection leaves the chain where it was, so each stray line starts at that step's draw.
    strays = np.stack([visited[is_rejected], rejected])
    ax.plot(*strays.transpose(2, 0, 1), color=RED, linewidth=0.5, alpha=0.6)
    ax.plot(*rejected.T, "x", color=RED, markersize=5, label=f"{len(rejected)} rejected")
    label = f"{len(visited) - len(rejected)} accepted"
    ax.plot(*walked.T, "o-", color=BLUE, markersize=3, linewidth=1.2, label=label)
    ax.plot(*start.T, "s", color=BLUE, markersize=8, label="start")
    return finish(ax)


def newton(
    source: Source, start: ArrayLike, *, names: Names = None, ax: Axes | None = None
) -> Axes:
    """Draw the steps of Newton's method from ``start`` (parameters,) to the MAP, numbered.

    It is the climb that ``bg.map_estimate`` makes: a step that would lead downhill is halved until
    it does not, and a bounded variable moves on its unconstrained scale.

    >>> ax = bg.plots.newton(bg.LogisticRegression([1, 2, 3, 4], [0, 1, 0, 1]), [4, 3])
    """
    reference = reference_of(source)
    pair = pair_of(reference, names)
    if reference.parts.model is None or not reference.parts.is_of_whole_model:
        raise ValueError("Newton's method needs the whole model. Pass the model itself.")
    density = density_for_methods(reference.parts.model)
    positions = _climbed(
        partial(density.derivatives, jacobian=False), chosen_position(density, start)
    )
    theta = density.to_parameters(positions)
    is_seen = np.abs(np.diff(theta, axis=0) / reference.sd).max(axis=1) > _SHORTEST_STEP
    points = theta[np.append(True, is_seen)][:, pair]

    ax = landscape(reference, pair, axes(ax), covering=points)
    ax.plot(*points.T, "o-", color=BLUE, markersize=4, label="Newton's steps")
    for number, point in enumerate(points):
        place = (5, 5) if number % 2 == 0 else (5, -12)  # the last steps crowd each other
        ax.annotate(str(number), point, place, textcoords="offset points")
    return finish(ax)


def _climbed(derivatives: Callable[[np.ndarray], Derivatives], start: np.ndarray) -> np.ndarray:
    """Of the points that the climb tries, those that it moves to are the highest so far."""
    tried: list[tuple[np.ndarray, float]] = []

    def watched(position: np.ndarray) -> Derivatives:
        found = derivatives(position)
        tried.append((position, found[0]))
        return found

    climb(watched, start)
    positions, heights = map(np.array, zip(*tried, strict=True))
    return positions[heights == np.fmax.accumulate(heights)]


def bayes_rule(source: Source, *, names: Names = None, ax: np.ndarray | None = None) -> np.ndarray:
    """Draw the prior, the likelihood and the posterior of a built-in model side by side.

    They are curves over one parameter in ``names``, or maps over two. Any others are held at their
    posterior means. Each is scaled to its highest point. ``ax`` and the result are three axes.

    >>> prior, likelihood, posterior = bg.plots.bayes_rule(bg.BetaBinomial(6, 9, alpha=2, beta=5))
    """
    reference = reference_of(source)
    model = reference.parts.model
    if not isinstance(model, Model) or not reference.parts.is_of_whole_model:
        raise ValueError("Only a built-in model gives its prior and its likelihood apart.")
    if len(shown := indices_of(reference, names)) not in (1, 2):
        raise ValueError(f"names must hold one parameter or two; got {names}.")
    if ax is None:
        ax = new_figure((10, 3.6)).subplots(1, 3, sharey=True)
    if (panels := np.ravel(ax)).size != 3:
        raise ValueError(f"ax must hold three axes; got {panels.size}.")

    low, high = _ranges(model, reference, shown)
    sides = np.meshgrid(*np.linspace(low, high, _GRID).T)
    theta = np.tile(reference.mean, (*sides[0].shape, 1))
    theta[..., shown] = np.stack(sides, axis=-1)
    factors = {
        "prior": model.log_prior,
        "× likelihood": model.log_likelihood,
        "∝ posterior": model.log_joint,
    }
    labels = [plain(reference.names[index]) for index in shown]
    for panel, (title, log_of) in zip(panels, factors.items(), strict=True):
        logs = log_of(theta)
        heights = np.exp(logs - logs.max())
        if len(shown) == 1:
            panel.plot(*sides, heights, color=BLUE)
            panel.fill_between(sides[0], heights, color=BLUE, alpha=0.25, linewidth=0)
            panel.set(xlim=(low[0], high[0]), ylim=(0, 1.05))
        else:
            panel.contourf(*sides, heights, np.linspace(0, 1, 11), cmap="Blues", vmin=0.05)
        finish(panel, xlabel=labels[0], title=title)
    finish(panels[0], ylabel=labels[1] if len(shown) == 2 else "share of the highest")
    if len(shown) < len(reference.names):
        panels[1].set_xlabel(f"{labels[0]}\n(the others are at their posterior means)")
    return panels


def _ranges(model: Model, reference: Reference, shown: list[int]) -> np.ndarray:
    """Return (2, shown): the posterior's range, widened towards prior and likelihood."""
    low, high = reference.quantile([1e-5, 1 - 1e-5])
    of_prior = np.quantile(model.draw_prior(4000, np.random.default_rng(0)), [0.005, 0.995], axis=0)
    reach = _MOST_WIDTHS_OF_A_PRIOR * (high - low)
    ends = np.clip(of_prior, [low - reach, high], [low, high + reach])
    for index in shown:
        theta = np.tile(reference.mean, (8 * _GRID, 1))
        theta[:, index] = np.linspace((low - reach)[index], (high + reach)[index], len(theta))
        with np.errstate(all="ignore"):
            theta = theta[np.isfinite(model.log_prior(theta))]
            logs = model.log_likelihood(theta)
        seen = [*ends[:, index], *theta[logs > logs.max() + np.log(_LEAST_HEIGHT_SEEN), index]]
        ends[:, index] = min(seen), max(seen)
    return ends[:, shown]
