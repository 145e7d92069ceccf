"""The page of a user's own fit, which is the one that is sent on to others."""

import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import image
from matplotlib.figure import Figure
from scipy import stats

import bayesgauge as bg
from bayesgauge.reports import figures, tables
from bayesgauge.reports.canvas import plain
from bayesgauge.support.display import to_the_sd

WIDE_NAME = "体重（グラム）ペンギンの測定値"


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    model = bg.LinearRegression(pd.DataFrame({WIDE_NAME: x}), 101.35 + 0.4 * x + 0.5 * noise)
    check = bg.check(bg.reference(model).sample(1000, random_seed=1), model)
    check.to_html(path := tmp_path_factory.mktemp("right") / "fit.html")
    return check, path.as_uri()


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    """Two of 300 means are off."""
    truth = bg.Reference.from_moments({"b": np.zeros(300)}, sd={"b": np.ones(300)})
    draws = np.random.default_rng(0).normal(size=(4, 250, 300))
    draws[..., [150, 7]] += [40, 1]
    check = bg.check(draws, truth)
    check.to_html(path := tmp_path_factory.mktemp("wrong") / "fit.html")
    return check, path.as_uri()


def bottom_of(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["y"] + box["height"]


def test_the_first_screen_has_the_answer_with_the_worst_estimates_first(wrong, page):
    page.set_viewport_size({"width": 1366, "height": 625})
    page.goto(wrong[1])
    assert page.inner_text("h1") == "Do not report b[150] and b[7]"
    first = page.locator(".beside tbody th")
    everything = page.locator("h2:text('All estimates') + p + div tbody th")
    assert first.all_inner_texts()[:2] == ["b[150]", "b[7]"]
    assert (first.count(), everything.count()) == (10, 300)
    assert max(bottom_of(page, "img"), bottom_of(page, "table")) < 625
    assert page.evaluate("document.documentElement.scrollHeight") < 5000
    assert everything.first.inner_text() == "b[0]"
    # On paper these two fill many pages.
    assert page.locator("h2").all_inner_texts()[-2:] == ["All estimates", "ArviZ diagnostics"]


def test_no_number_is_wrapped_in_a_small_laptops_window(wrong, page):
    page.set_viewport_size({"width": 1180, "height": 625})
    page.goto(wrong[1])
    heights = [row.bounding_box()["height"] for row in page.locator(".beside tbody tr").all()]
    assert max(heights[2:]) < 30


def test_the_fit_stands_beside_the_truth_to_the_digits_of_the_sd(right, page):
    check, address = right
    page.goto(address)
    assert page.inner_text("h1") == "You can report these estimates"
    rows = page.locator("tr", has_text="w[intercept]").all_inner_texts()
    shown = [float(each) for each in re.findall(r"-?\d+\.\d+", rows[0])]
    order = ["mean", "sd", "true_mean", "true_sd", "lower", "upper", "true_lower", "true_upper"]
    assert shown[:8] == pytest.approx(check.estimates.loc["w[intercept]", order].values, abs=5e-5)
    assert f"{check.estimates['mean']['w[intercept]']:.4f}" in rows[-1]  # ArviZ's diagnostics


@pytest.mark.parametrize(
    ("value", "sd", "text"),
    [
        (101.35921, 0.0352, "101.3592"),
        (0.00042, 30.0, "0.00042"),
        (1234567.8, 2500.0, "1234568"),
        (3.14159e-9, 2e-11, "3.1416e-09"),
        (2.0, np.inf, "2"),
        (np.nan, 1.0, "-"),
    ],
)
def test_digits_follow_the_sd(value, sd, text):
    assert to_the_sd(value, sd) == text


def test_the_picture_is_in_true_sds_about_the_true_mean(right):
    ax = bg.plots.estimates(right[0])
    table = right[0].estimates.loc[
        [each.get_text().replace("\n", "") for each in ax.get_yticklabels()]
    ]
    expected = (table["mean"] - table["true_mean"]) / table["true_sd"]
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), expected)
    lower = (table["true_lower"] - table["true_mean"]) / table["true_sd"]
    np.testing.assert_allclose([bar.get_x() for bar in ax.patches], lower)


def test_rank_plots_have_a_key_to_the_chains(wrong, page):
    page.goto(wrong[1])
    source = page.get_attribute("img[alt^='Rank plots']", "src")
    assert "chain 3" in base64.b64decode(source.partition(",")[2]).decode()


def test_rank_plots_name_the_one_stray_among_many_chains():
    draws = np.random.default_rng(0).normal(size=(12, 200, 1))
    draws[10] += 2
    figures.ranks(bg.check(draws, bg.Reference.from_moments([0], sd=[1])))(figure := Figure())
    assert len(figure.axes[0].patches) == 12
    assert "chain 10" in [each.get_text() for each in figure.legends[0].get_texts()]


def test_the_marginals_begin_with_the_worst_though_its_mean_is_right():
    rng = np.random.default_rng(0)
    truth = bg.Reference.from_draws({"b": rng.normal(size=(4, 2500, 14))})
    draws = rng.normal(size=(4, 500, 14))
    draws[..., 9] = truth.mean[9] + (draws[..., 9] - draws[..., 9].mean()) / 2
    figures.marginals(bg.check(draws, truth))(figure := Figure())
    assert (len(figure.axes), figure.axes[0].get_xlabel()) == (12, "b[9]")


def test_a_narrow_phone_needs_no_sideways_scrolling(right, wrong, page):
    page.set_viewport_size({"width": 320, "height": 568})
    for _, address in (right, wrong):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320


@pytest.mark.usefixtures("only_chromium")
def test_the_page_and_its_figures_are_dark_on_a_dark_screen_and_not_on_paper(right, page):
    page.goto(right[1])
    for media, is_dark in (("screen", True), ("print", False)):
        page.emulate_media(media=media, color_scheme="dark")
        for part in (page, page.locator("img").first):
            pixels = image.imread(io.BytesIO(part.screenshot()))[..., :3]
            assert (pixels.mean() < 0.5) == is_dark


def test_wide_characters_count_twice_when_a_name_is_wrapped():
    assert plain(WIDE_NAME, 16).splitlines() == [WIDE_NAME[:8], WIDE_NAME[8:]]
    assert min(map(len, plain(f"w[{WIDE_NAME}]", 16).splitlines())) > 1
    assert plain("fifteen_letters", 16) == "fifteen_letters"


def test_a_quantity_with_no_sd_has_its_median_and_an_event_its_probabilities():
    coin = bg.BetaBinomial(6, 9)
    draws = bg.reference(coin).sample(500, random_seed=1)
    quantities = {"ratio": lambda p: 1e6 + 1 / (p["p"] - 0.6), "low": lambda p: p["p"] < 0.5}
    check = bg.check(draws, coin, quantities=quantities)
    median = np.median(1e6 + 1 / (draws["posterior"]["p"] - 0.6))
    word, shown = tables.estimates(check).loc["ratio", "mean ± sd"].split()
    assert (word, float(shown)) == ("median", pytest.approx(median, abs=0.05))
    of_ratio, of_event = bg.plots.marginals(check, names=["ratio", "low"])
    assert np.ptp(of_ratio.get_xlim()) < 200
    chance = stats.beta.cdf(0.5, 7, 4)
    expected = [[0, 1 - chance], [1, chance]]
    np.testing.assert_allclose(of_event.lines[0].get_xydata(), expected, atol=1e-3)
