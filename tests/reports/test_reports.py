import base64
import io
import re
import unicodedata
import warnings
from collections import Counter

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib import pyplot
from pypdf import PdfReader
from scipy import stats

import bayesgauge as bg
from bayesgauge.cli import main
from bayesgauge.reports.predictive_plots import group_means, replicate
from cases import QUIET, classes, curve, logistic, quadratic, smallest_text

HOSTILE = ["<script>window.ran = 1</script>", r"cost $\frac{ in $", "_体重 ω"]


@pytest.fixture(scope="module")
def hostile():
    X, y = classes(60, 2)
    data = pd.DataFrame(np.column_stack([X, y]), columns=HOSTILE)
    model = bg.LogisticRegression.from_frame(data, HOSTILE[2], intercept=False)
    return bg.validate(model, {"laplace": "laplace", "<b>mine</b>": "metropolis"}, **QUIET)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((200, 59)))
    X = X.rename(columns={0: "a_very_long_name_" * 5})
    model, path = bg.LinearRegression(X, curve(200)[1], noise_var=2), tmp_path_factory.mktemp("w")
    bg.validate(model, "laplace", max_draws=1000, **QUIET).to_html(path / "wide.html")
    return path / "wide.html"


@pytest.fixture(scope="module")
def hostile_page(hostile, tmp_path_factory):
    hostile.to_html(path := tmp_path_factory.mktemp("hostile") / "report.html")
    return path


def test_the_report_opens_offline_with_names_as_text(hostile, hostile_page, page):
    page.goto(hostile_page.as_uri())
    assert hostile.summary.startswith(page.inner_text("h1"))
    assert all(name in page.inner_text("body") for name in HOSTILE)
    assert page.evaluate("[window.ran ?? 0, document.scripts.length]") == [0, 0]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    pictures = re.findall('base64,([^"]+)', hostile_page.read_text())
    drawn = "".join(base64.b64decode(picture).decode() for picture in pictures)
    assert HOSTILE[1] in drawn
    assert HOSTILE[2] in drawn


def test_a_page_tells_its_reader_to_type_nothing(hostile, hostile_page):
    assert re.search(r"bg\.check.*bg\.nuts.* at= ", " ".join(repr(hostile).split()))
    assert not re.search(r"\bbg\.[a-z]| at= | --at", hostile_page.read_text())


def test_the_report_stays_readable_at_sixty_weights(wide, page):
    page.goto(wide.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
    assert page.evaluate("document.documentElement.scrollHeight") < 7000


@pytest.mark.usefixtures("only_chromium")
def test_all_that_is_on_the_screen_is_printed(wide, page):
    page.goto(wide.as_uri())
    on_screen = re.findall(r"[\w.,\[\]]+", page.inner_text("body"))
    pages = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    printed = unicodedata.normalize("NFKC", " ".join(each.extract_text() for each in pages))
    words = Counter(word for word in on_screen if re.search(r"\d", word))
    assert len(words) > 300
    assert not words - Counter(re.findall(r"[\w.,\[\]]+", printed))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")


def test_a_phone_gets_text_that_can_be_read(wide, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(wide.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert smallest_text(page) >= 12
    assert page.evaluate(
        "[...document.querySelectorAll('td')].every(c => c.getBoundingClientRect().right < 390)"
    )
    shown = page.evaluate("[...document.images].map(i => [i.currentSrc, i.width / i.naturalWidth])")
    for source, scale in shown:
        svg = base64.b64decode(source.partition(",")[2]).decode()
        points = min(map(float, re.findall(r"font(?:-size)?: (?:\d+ )?([\d.]+)px", svg)))
        assert points * 4 / 3 * scale >= 10


def test_the_answer_comes_first_and_the_data_are_accounted_for(page, tmp_path):
    flags = ["example:penguins", "--target", "sex", "--features", "body_mass_g", "--standardize"]
    saved, html = str(tmp_path / "saved.nc"), tmp_path / "page.html"
    with warnings.catch_warnings(action="ignore"):
        main(["validate", *flags, "--methods", "metropolis", "--max-draws", "400", "--save", saved])
    main(["report", saved, "--html", str(html)])
    page.goto(html.as_uri())
    text, median = page.inner_text("body"), bg.load(saved).reference.quantile(0.5)[1]
    headings = page.locator("h2").all_inner_texts()
    assert headings[:2] == ["Verdicts", "The estimates beside the truth"]
    assert f"{np.exp(median):#.3g}" in page.locator("table").nth(3).inner_text()
    for words in (
        "Dropped 11 of 344",
        "body_mass_g (mean 4207.1",
        "Rank plots",
        "predictive check",
    ):
        assert words in text


def test_a_saved_comparison_keeps_its_sensitivity(tmp_path):
    cars = bg.example_data("cars").dropna()[::20]
    result = bg.select_degree(cars["horsepower"], cars["mpg"], [1, 2])
    found = result.sensitivity([0.5, 1, 64])
    result.save(tmp_path / "saved.nc")
    bg.load(tmp_path / "saved.nc").to_html(tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text()
    assert f"1 at {found.flips['scale'][0]:.3g} times" in text
    assert f"{found.log_evidence[2][64]:.3f}" in text


def test_a_benchmark_says_what_each_problem_is_and_why_a_method_failed(tmp_path):
    result = bg.benchmark("bounded", "laplace", repeats=1, **QUIET)
    result.save(tmp_path / "saved.nc")
    bg.load(tmp_path / "saved.nc").to_html(tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text()
    assert bg.benchmark_problems()["bounded"] in text
    assert "<h1>On bounded, no method passed every run.</h1>" in text
    assert "laplace: fail in 1 of 1. The mean of p is" in text


def test_the_error_plot_names_parameters_and_says_when_it_is_logarithmic():
    names = {"x": np.zeros(30), "log x": 0.0}
    truth = bg.Reference.from_moments(names, sd={"x": np.ones(30), "log x": 1.0})
    for shift, scale in ((0.5, "linear"), (4.35, "symlog")):
        draws = np.random.default_rng(0).normal(shift * (np.arange(31) == 17), 1, (4, 300, 31))
        ax = bg.plots.errors(bg.check(draws, truth))
        rows = [label.get_text() for label in ax.get_yticklabels()]
        assert (rows[0], rows[-1], ax.get_xscale()) == ("x[17]", "the other 19", scale)
        key = ax.get_legend_handles_labels()[1]
        assert key == ["tolerance", "draws", "mean", "spread", "tail", "joint"]
        assert ("logarithmic" in ax.get_xlabel()) == (scale == "symlog")


def test_the_true_marginal_is_smooth_and_right():
    model = logistic()
    [ax] = bg.plots.marginals(model, names=model.names[0])
    x, drawn = ax.lines[0].get_xydata()[np.isfinite(ax.lines[0].get_ydata())].T
    other = np.linspace(-15, 20, 700)
    g = np.exp(model.log_joint(np.dstack(np.meshgrid(x, other))))
    exact = np.trapezoid(g, other, axis=0) / np.exp(bg.reference(model).log_evidence)
    assert np.abs(drawn - exact).max() < 0.02 * exact.max()
    assert np.count_nonzero(np.diff(np.sign(np.diff(drawn)))) == 1


def test_boundaries_from_the_prior_are_over_the_priors_probabilities():
    ax = bg.plots.boundaries(logistic(), logistic().sample_prior(1000, 1))
    assert np.abs(ax.collections[0].get_array() - 0.5).max() < 5 * 0.5 / np.sqrt(4000)
    assert ax.get_legend_handles_labels()[1] == ["draws", "False", "True"]


@pytest.mark.long
def test_replicates_follow_the_posterior_predictive_of_a_pymc_model():
    with pm.Model(coords={"side": ["right", "left"]}) as model:
        rate = pm.Gamma("rate", 2, 1, dims="side")
        pm.Normal("height", pm.Normal("level", 50, 1), 1, observed=[54.0])
        pm.Poisson("count", rate, observed=[[0, 40], [2, 44]])
    height, count = replicate(bg.reference(model, accuracy=0.02))
    for found, mean in ((height, [52]), (count, [4 / 3, 86 / 3] * 2)):
        errors = found.replicates.mean(axis=0) - mean
        assert np.all(np.abs(errors) < 4.5 * stats.sem(found.replicates))


@pytest.mark.filterwarnings("ignore::bayesgauge.PriorWarning")
@pytest.mark.parametrize("is_right", [True, False])
def test_groups_leave_their_band_only_if_the_model_is_wrong(is_right):
    """With a weight for each row, the posterior mean sorts the rows by their own noise."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=200) * (np.sqrt(2) if is_right else 4)
    model = bg.LinearRegression(np.eye(200), y, noise_var=1, prior_var=1, intercept=False)
    means, (low, high) = group_means(*replicate(bg.reference(model)))
    outside = np.sum((means < low) | (means > high))
    assert (outside <= stats.binom.isf(1e-3, len(means), 0.05)) == is_right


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


def test_a_comparison_shows_every_model_and_marks_the_winner(page, tmp_path):
    models = {"best": bg.PolynomialRegression(*curve(), 1), "<i>2</i>": quadratic("default")}
    (result := bg.compare(models)).sensitivity([1, 1e9])
    result.to_html(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    assert re.search("The winner changes from .*'<i>2</i>' to .*'best'", page.inner_text("header"))
    assert page.locator(".marked th").all_inner_texts() == ["<i>2</i>"] * 3
    assert page.locator("table").nth(2).locator("tbody th").all_inner_texts() == list(models)
    assert page.locator("img[alt^='A model wins']").count() == 1
    text = page.inner_text("body")
    assert all(str(model.prior) in text for model in models.values())
    assert all(words in text for words in ("model\t", "Bayes factor\t", "loo difference se"))
    assert "sensitivity()" not in text


def test_a_models_name_is_a_heading_as_it_was_written(tmp_path):
    models = {"_a_line": bg.PolynomialRegression(*curve(), 1), "square": quadratic("default")}
    (result := bg.compare(models)).sensitivity([1, 2])
    result.to_html(tmp_path / "page.html")
    assert 'data-column="_a_line"' in (tmp_path / "page.html").read_text()


def test_no_degree_is_drawn_like_another_or_like_the_zero_line():
    ax = bg.plots.sensitivity(bg.select_degree(*curve(), range(10)).sensitivity([0.5, 1]))
    looks = [(line.get_color(), line.get_linestyle()) for line in ax.lines[:10]]
    assert len(set(looks)) == 10
    assert {f"degree {each}" for each in range(10)} < set(ax.get_legend_handles_labels()[1])


def test_a_near_tie_does_not_fill_the_axis():
    coins = {"flat": bg.BetaBinomial(6, 9), "fair": bg.BetaBinomial(6, 9, alpha=2, beta=2)}
    assert bg.plots.evidence(bg.compare(coins)).get_xlim()[0] <= -np.log(3)


@pytest.mark.parametrize("inches", [3.7, 7.4])
@pytest.mark.parametrize("shift", [20, 3000])
def test_the_ticks_of_a_compressed_axis_stand_apart(shift, inches):
    draws = np.random.default_rng(0).normal([shift, 0], 1, (4, 200, 2))
    check = bg.check(draws, bg.Reference.from_moments([0, 0], sd=[1, 1]))
    for plot in (bg.plots.errors, bg.plots.estimates):
        figure, ax = pyplot.subplots(figsize=(inches, 3), layout="constrained")
        plot(check, ax=ax).figure.draw_without_rendering()
        low, high = ax.get_xlim()
        shown = [each for each in ax.get_xticklabels() if low <= each.get_position()[0] <= high]
        edges = np.ravel([each.get_window_extent().intervalx for each in shown])
        assert len(shown) >= 2
        assert np.all(np.diff(edges) > 0)
        assert figure.get_figheight() == 3


def test_finished_fits_and_quantities_reach_the_page(page, tmp_path):
    model = quadratic("known")
    exact = bg.reference(model).sample(500, random_seed=1)
    fits = {"exact": exact, "shifted": exact["posterior"].to_dataset() + 0.2}
    quantities = {"sum": lambda p: p["w"].sum(axis=-1)}
    bg.validate(model, fits=fits, quantities=quantities).to_html(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    assert page.inner_text("h1").endswith("Do not report the estimates of shifted.")
    assert "shifted: Do not report" in page.inner_text("body")
    assert "sum" in page.locator("table").nth(2).locator("tbody th").all_inner_texts()
    assert page.locator("img[alt^='The data and the true predictions']").count() == 1
