"""The lesson on logistic regression with two weights."""

from __future__ import annotations

import base64
import io

import numpy as np
import pandas as pd
from matplotlib import colors, image
from matplotlib.figure import Figure

from bayesgauge.explorer.page import assemble, for_drawing, truth_of
from bayesgauge.methods.laplace import laplace
from bayesgauge.methods.metropolis import metropolis
from bayesgauge.reports.posterior_plots import contour_levels, ellipse
from bayesgauge_models.examples import example_data
from bayesgauge_models.logistic import LogisticRegression
from bayesgauge_models.tables.preparation import steps_of, with_standardised

PRIOR_VARIANCES, FIRST_PRIOR_VARIANCE = (0.1, 0.5, 1, 2, 5, 10, 30, 100), 10
_BIRDS_OF_EACH_SEX = 6
_DECIMALS = 2
_GRID = 96
_LOG_DENSITY_SHOWN = 12.0
_DRAWS_A_CHAIN, _THIN = 75, 10


def example() -> tuple[pd.DataFrame, pd.Series]:
    """The sex of twelve Adélie penguins, and two standardised measurements."""
    penguins = example_data("penguins").dropna().query("species == 'Adelie'")
    features = ["bill_depth_mm", "body_mass_g"]
    birds = with_standardised(penguins.groupby("sex").head(_BIRDS_OF_EACH_SEX), features)
    return birds[features], birds["sex"]


def logistic_page(features: pd.DataFrame, classes: pd.Series, positive: str | None = None) -> str:
    # The model is of the numbers as they are printed, so that a row can be checked by hand.
    features = features.round(_DECIMALS)
    models = [
        LogisticRegression(features, classes, prior_var=each, intercept=False, positive=positive)
        for each in PRIOR_VARIANCES
    ]
    model = models[0]
    data = {
        "features": list(model.coding.columns),
        "target": model.target,
        "classes": model.class_names(),
        "preparation": steps_of(classes),
        "x": model.design().tolist(),
        "t": model.y.astype(int).tolist(),
        "variances": PRIOR_VARIANCES,
        "first": PRIOR_VARIANCES.index(FIRST_PRIOR_VARIANCE),
        "truths": list(map(_truth, models)),
    }
    return assemble("logistic", data)


def _truth(model: LogisticRegression) -> dict[str, object]:
    truth = truth_of(model)
    approximate = laplace(model, draws=_DRAWS_A_CHAIN, random_seed=1)
    sampled = metropolis(model, draws=_DRAWS_A_CHAIN, thin=_THIN, random_seed=1, progressbar=False)
    fit, resolution = approximate["fit"].to_dataset(), truth.sd.min() / 100
    low, high = truth.quantile([2e-4, 1 - 2e-4])
    # Laplace's fit spills over the steep side of a skewed posterior.
    low = np.minimum(low, fit["mode"].values - 3 * np.sqrt(np.diag(fit["covariance"])))
    high = np.maximum(high, fit["mode"].values + 3 * np.sqrt(np.diag(fit["covariance"])))
    limits = np.column_stack([low, high]) + np.outer(high - low, [-0.1, 0.1])

    edges = [np.linspace(start, stop, _GRID + 1) for start, stop in limits]
    across, up = np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in edges))
    log_g = model.log_joint(np.dstack([across, up]))
    contours = Figure().add_subplot().contour(across, up, log_g, contour_levels(log_g)).allsegs
    return {
        "limits": limits.tolist(),
        "heatMap": _heat_map(log_g),
        "contours": [for_drawing(line, resolution) for level in contours for line in level],
        "logZ": truth.log_evidence,
        "method": truth.method,
        "mode": model.peak().tolist(),
        "mean": truth.mean.tolist(),
        "sd": truth.sd.tolist(),
        "laplaceLogZ": float(fit["log_evidence"]),
        "ellipse": for_drawing(ellipse(fit, model.names).T, resolution),
        "laplaceDraws": for_drawing(approximate.posterior.w.values.reshape(-1, 2), resolution),
        "metropolisDraws": for_drawing(sampled.posterior.w.values.reshape(-1, 2), resolution),
    }


def _heat_map(log_g: np.ndarray) -> str:
    height, picture = np.maximum(1 + (log_g - log_g.max()) / _LOG_DENSITY_SHOWN, 0), io.BytesIO()
    # One blue, ever less transparent, suits a light page and a dark one.
    blue = np.broadcast_to(colors.to_rgba_array("#3d8fd1"), (*height.shape, 4)).copy()
    blue[..., 3] = 0.8 * height
    image.imsave(picture, blue, format="png", origin="lower")
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
