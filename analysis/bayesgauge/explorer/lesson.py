"""The numbers and pictures of the interactive page, which itself holds only the controls."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import bayesgauge as bg
from bayesgauge.draws import DrawsLike
from bayesgauge.reports.canvas import finish

_BIRDS_OF_EACH_SEX = 6


class Lesson:
    """The sex of twelve Adélie penguins from two standardised measurements, with no intercept."""

    def __init__(self, prior_var: float) -> None:
        penguins = bg.example_data("penguins").dropna().query("species == 'Adelie'")
        birds = penguins.groupby("sex").head(_BIRDS_OF_EACH_SEX)
        measured = birds[["bill_depth_mm", "body_mass_g"]].set_axis(["bill depth", "mass"], axis=1)
        features = (measured - measured.mean()) / measured.std()
        self.model = bg.LogisticRegression(
            features, birds["sex"], prior_var=prior_var, intercept=False
        )
        self.reference = bg.reference(self.model)

    @cached_property
    def draws(self) -> dict[str, DrawsLike]:
        return {
            "metropolis": bg.metropolis(self.model, draws=1000, random_seed=1, progressbar=False),
            "laplace": bg.laplace(self.model, draws=1000, random_seed=1),
        }

    def numbers(self, w: list[float]) -> dict[str, float]:
        model = self.model
        numbers = {
            "prior density": np.exp(model.log_prior(w)),
            "likelihood": np.exp(model.log_likelihood(w)),
            "g": np.exp(model.log_joint(w)),
            "log g": model.log_joint(w),
            "Z": np.exp(self.reference.log_evidence),
            "posterior density": np.exp(model.log_joint(w) - self.reference.log_evidence),
            "slope": np.nan,
            "intercept": np.nan,
        }
        if any(w):
            line = model.decision_boundary(w)
            numbers |= {"slope": line.slope, "intercept": line.intercept}
        return numbers

    def points(self, w: list[float]) -> pd.DataFrame:
        X, t, probability = self.model.design(), self.model.y, self.model.probability(w)
        own = np.where(t == 1, probability, 1 - probability)
        columns = {"x₁": X[:, 0], "x₂": X[:, 1], "t": t.astype(int), "z = wᵀx": X @ w}
        return pd.DataFrame(columns | {"P(t = 1)": probability, "P(own label)": own})

    def figure(self, w: list[float], with_draws: bool) -> Figure:
        figure = Figure((11, 4.6), layout="constrained")
        data, weights = figure.subplots(1, 2, width_ratios=(1, 1.25))
        self._draw_data(data, np.array(w))
        bg.plots.posterior(self.reference, self.draws if with_draws else None, grid=90, ax=weights)
        weights.plot(*w, "*", color="crimson", markersize=15, label="current w")
        for limit, value in zip(("xlim", "ylim"), w, strict=True):
            low, high = getattr(weights, f"get_{limit}")()
            weights.set(**{limit: (min(low, value - 0.3), max(high, value + 0.3))})
        finish(weights, xlabel="w₁", ylabel="w₂")
        return figure

    def _draw_data(self, ax: Axes, w: np.ndarray) -> None:
        side = np.linspace(-3, 3, 60)
        nodes = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
        shade = self.model.probability(w, nodes).reshape(len(side), -1)
        ax.imshow(
            shade,
            "PuOr_r",
            vmin=-1.0,
            vmax=2.0,
            origin="lower",
            extent=(-3, 3, -3, 3),
            interpolation="bilinear",
        )
        for label, marker, colour in ((0, "o", "#4b2a85"), (1, "s", "#a5520a")):
            chosen = self.model.design()[self.model.y == label]
            ax.scatter(*chosen.T, marker=marker, color=colour, label=f"t = {label}")
        if w.any():
            ax.axline((0, 0), (-w[1], w[0]), color="black", label="wᵀx = 0")
            tip = w * min(0.5, 2.8 / np.linalg.norm(w))
            ax.annotate(
                "", tip, (0, 0), arrowprops={"arrowstyle": "->", "color": "crimson", "lw": 2}
            )
            ax.text(tip[0], tip[1], " w", color="crimson")
        ax.set(xlim=(-3, 3), ylim=(-3, 3))
        finish(ax, xlabel="x₁: bill depth", ylabel="x₂: mass")
