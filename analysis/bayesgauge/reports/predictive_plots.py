"""A posterior predictive check: the data, beside data that the fitted model makes up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesgauge.references.reference import Reference
from bayesgauge.reports.canvas import BLUE, finish, halves, plain
from bayesgauge.reports.subject import spaced
from bayesgauge_models.core.capabilities import CanSimulate
from bayesgauge_models.core.snapshot import Snapshot
from bayesgauge_models.regression import Regression

_REPLICATES = 400
_MOST_OBSERVATIONS = 200_000
_MOST_KEPT = 5000
_MOST_VARIABLES = 3
_GROUPS, _FEWEST_IN_A_GROUP = 10, 4
_BAND = [0.025, 0.975]


@dataclass(frozen=True, eq=False)
class Replicated:
    name: str
    observed: np.ndarray  # (observations,)
    replicates: np.ndarray  # (replicates, observations), each from its own posterior draw
    of_one_draw: np.ndarray  # the same, all from one posterior draw

    @property
    def is_binary(self) -> bool:
        return bool(np.isin(self.replicates, (0, 1)).all())

    @property
    def has_groups(self) -> bool:
        return len(self.observed) >= 3 * _FEWEST_IN_A_GROUP

    def draw(self, figure: Figure) -> None:
        # Any model with an intercept gets the share of ones right, so that would check nothing.
        plots = [] if self.is_binary and self.has_groups else [_distribution]
        plots += [_by_prediction] if self.has_groups else []
        for plot, ax in zip(plots, halves(figure, len(plots), 3.2), strict=True):
            plot(self, ax)


def replicate(reference: Reference) -> list[Replicated]:
    """Return nothing if the model cannot make data, or has too much."""
    model, sample = reference.parts.model, reference.parts.sample
    if not (isinstance(model, CanSimulate) and sample and reference.parts.is_of_whole_model):
        return []
    observed, rng = model.observed(), np.random.default_rng(0)
    if not 0 < sum(each.values.size for each in observed) <= _MOST_OBSERVATIONS:
        return []
    kept = [spaced(np.arange(each.values.size), _MOST_KEPT) for each in observed]
    thetas, replicates = sample().resample(_REPLICATES, rng), []
    for theta in [*thetas, *[rng.choice(thetas)] * _REPLICATES]:
        drawn = model.draw_outcomes(theta, rng)
        if [each.size for each in drawn] != [each.values.size for each in observed]:
            return []
        replicates.append([each.ravel()[at] for each, at in zip(drawn, kept, strict=True)])
    found = [
        Replicated(_name(model, each.name), each.values.ravel()[at], *np.split(np.array(own), 2))
        for each, at, own in zip(observed, kept, zip(*replicates, strict=True), strict=True)
    ]
    return [each for each in found if len(each.observed)][:_MOST_VARIABLES]


def _name(model: Snapshot, declared: str) -> str:
    if not isinstance(model, Regression):
        return declared
    classes = model.class_names()
    return f"{model.target} = {classes[1]}" if classes else model.target


def _distribution(found: Replicated, ax: Axes) -> None:
    if len(found.observed) == 1:
        values = found.replicates[:, 0]
        is_count = np.ptp(values) < 40 and not np.any(values % 1)
        bins = np.arange(values.min() - 0.5, values.max() + 1).tolist() if is_count else 20
        ax.hist(values, bins, color="0.8", label="replicates")
        ax.axvline(found.observed[0], color=BLUE, label="observed")
        finish(ax, xlabel=plain(found.name), ylabel="replicates")
        return
    ends = [*np.quantile(found.replicates, [0.005, 0.995]), *found.observed]
    x = np.linspace(min(ends), max(ends), 300)

    def share_below(values: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.sort(values), x, side="right") / len(values)

    band = np.quantile([share_below(each) for each in found.replicates], _BAND, axis=0)
    ax.fill_between(x, *band, color="0.8", label="95% of replicates")
    ax.plot(x, share_below(found.observed), color=BLUE, label="observed")
    ax.locator_params(axis="x", nbins=4)
    finish(ax, xlabel=plain(found.name), ylabel="share at or below")


def group_means(found: Replicated) -> tuple[np.ndarray, np.ndarray]:
    """Return the observed mean of each group of like predictions, and its band (2, groups).

    The posterior mean has seen the data, and with many parameters it sorts them too well: a right
    model would leave the band. Given one posterior draw, the data of a right model are just
    another replicate (Johnson, 2007). Half its replicates sort, and the others make the band.
    """
    sorting, others = np.split(found.of_one_draw, 2)
    count = min(_GROUPS, len(found.observed) // _FEWEST_IN_A_GROUP)
    groups = np.array_split(np.argsort(sorting.mean(axis=0)), count)
    band = np.quantile([others[:, group].mean(axis=1) for group in groups], _BAND, axis=1)
    return np.array([found.observed[group].mean() for group in groups]), band


def _by_prediction(found: Replicated, ax: Axes) -> None:
    means, band = group_means(found)
    places = np.arange(len(means)) + 1
    ax.vlines(places, *band, color="0.8", linewidth=7, label="95% of replicates")
    ax.plot(places, means, "o", color=BLUE, markersize=4, label="observed")
    ax.set(xticks=places, xlim=(0.5, len(means) + 0.5))
    label = f"share with {found.name}" if found.is_binary else f"mean of {found.name}"
    finish(ax, xlabel="group, by rising prediction", ylabel=plain(label, 26))
