import base64
import io
import re

import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import bayesgauge as bg
from cases import QUIET, classes, curve, logistic, quadratic

HOSTILE = ["<script>window.ran = 1</script>", r"cost $\frac{ in $", "_体重 ω"]


@pytest.fixture(scope="module")
def hostile():
    X, y = classes(60, 2)
    data = pd.DataFrame(np.column_stack([X, y]), columns=HOSTILE)
    model = bg.LogisticRegression.from_frame(data, HOSTILE[2], intercept=False)
    return bg.validate(model, {"laplace": "laplace", "<b>mine</b>": "metropolis"}, **QUIET)


def test_the_report_opens_offline_with_names_as_text(hostile, page, tmp_path):
    hostile.to_html(tmp_path / "report.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.inner_text("h1") == hostile.summary
    assert all(name in page.inner_text("body") for name in HOSTILE)
    assert page.evaluate("[window.ran ?? 0, document.scripts.length]") == [0, 0]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert all(url.startswith(("file:", "data:")) for url in requests)
    pictures = re.findall('base64,([^"]+)', (tmp_path / "report.html").read_text())
    drawn = "".join(base64.b64decode(picture).decode() for picture in pictures)
    assert HOSTILE[1] in drawn
    assert HOSTILE[2] in drawn


def test_the_report_stays_readable_at_sixty_weights(page, tmp_path):
    X = np.random.default_rng(0).standard_normal((200, 59))
    model = bg.LinearRegression(X, curve(200)[1], noise_var=2)
    bg.validate(model, "laplace", max_draws=1000, **QUIET).to_html(tmp_path / "wide.html")
    page.goto((tmp_path / "wide.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
    assert page.evaluate("document.documentElement.scrollHeight") < 5000


def test_notebook_display_escapes_names(hostile):
    for result in (hostile, hostile["laplace"], hostile.reference):
        assert "<table" in result._repr_html_()
        assert "<script>" not in result._repr_html_()


def test_the_grid_follows_a_wide_posterior():
    X, _ = classes(12)
    found = bg.reference(bg.LogisticRegression(X, X[:, 0] > 0, prior_var=1e6, intercept=False))
    ax = bg.plots.posterior(found)
    for limits, (low, high) in zip(
        (ax.get_xlim(), ax.get_ylim()), found.quantile([0.002, 0.998]).T, strict=True
    ):
        assert limits[0] < low < high < limits[1] < low + 2 * (high - low)


def test_the_ellipse_is_laplaces():
    draws = bg.laplace(logistic(), random_seed=1)
    [ellipse] = [
        line
        for line in bg.plots.posterior(logistic(), draws).lines
        if line.get_label() == "draws 90%"
    ]
    offsets = ellipse.get_xydata() - draws["fit"]["mode"].values
    squares = np.einsum("ij,jk,ik->i", offsets, np.linalg.inv(draws["fit"]["covariance"]), offsets)
    np.testing.assert_allclose(squares, -2 * np.log(0.1))


@pytest.mark.parametrize(
    "plot",
    [
        lambda ax: bg.plots.posterior(quadratic("default"), names=["w[x]", "noise_var"], ax=ax),
        lambda ax: bg.plots.marginals(quadratic("default"), names="noise_var", ax=ax)[0],
        lambda ax: bg.plots.fit(quadratic("conjugate"), ax=ax),
        lambda ax: bg.plots.fit(bg.LogisticRegression(*classes(30, 1)), ax=ax),
        lambda ax: bg.plots.fit(bg.LogisticRegression(*classes(30, 3)), ax=ax),
        lambda ax: bg.plots.boundaries(logistic(), logistic().sample_prior(5, 1), ax=ax),
        lambda ax: bg.plots.evidence(bg.select_degree(*curve()), ax=ax),
        lambda ax: bg.plots.sensitivity(bg.select_degree(*curve(), [2, 3]), ax=ax),
        lambda ax: bg.sbc(logistic(), "laplace", replicates=10, **QUIET).plot(ax=ax),
        lambda ax: bg.benchmark("bounded", "laplace", repeats=1, **QUIET).plot(ax=ax),
    ],
)
def test_plots_draw_on_the_axes_given(plot):
    figure, ax = pyplot.subplots()
    assert plot(ax) is ax
    figure.savefig(io.BytesIO())
    assert ax.has_data()
    assert ax.get_xlabel()
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.filterwarnings("ignore:Dataset.to_array")  # inside az.plot_rank
@pytest.mark.parametrize("plot", [az.plot_trace, az.plot_rank, az.plot_autocorr])
def test_arviz_plots_take_our_draws(plot):
    figure = plot(bg.metropolis(logistic(), draws=200, **QUIET)).viz["figure"].item()
    assert sum(ax.has_data() for ax in figure.axes) == 2
