"""The interactive pages, in a browser, against the library's own numbers."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayesgauge as bg
from bayesgauge.cli import main
from cases import classes, curve, smallest_text

NAMES = ["</script><script>window.ran = 1</script>", "<!-- $data ${x} <b>体重", "<img src=x>"]


def write(folder, table, *flags):
    table.to_csv(folder / "data.csv", index=False)
    source = [str(folder / "data.csv"), "--target", table.columns[-1]]
    return main(["explore", *source, "--html", str(folder / "page.html"), *flags])


@pytest.fixture(scope="module")
def two_features(tmp_path_factory):
    """There are so many rows that g underflows."""
    (X, y), folder = classes(1600), tmp_path_factory.mktemp("lesson")
    table = pd.DataFrame(X * [1, 40] + [5, 900], columns=NAMES[:2])
    assert write(folder, table.assign(**{NAMES[2]: np.where(y, "</b>yes", "&amp;no")})) == 0
    return (folder / "page.html").as_uri(), (X - X.mean(axis=0)) / X.std(axis=0), y


@pytest.fixture
def lesson(two_features, page):
    address, X, y = two_features
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))
    page.goto(address)
    yield lambda prior_var=10: bg.LogisticRegression(X, y, prior_var=prior_var, intercept=False)
    assert problems == []


def log_of(text):
    mantissa, _, power = text.partition("e")
    return np.log(float(mantissa)) + np.log(10) * int(power or 0)


def typed_w(page):
    return [float(page.input_value(f"#w{axis}-box")) for axis in (1, 2)]


def test_the_browsers_arithmetic_is_the_librarys(lesson, page):
    for w, variance in (([1.0, 0.9], 10), ([-400.0, 2.5], 0.5)):
        for name, value in zip(("w1", "w2", "variance"), (*w, variance), strict=True):
            page.fill(f"#{name}-box", str(value))
        model = lesson(variance)
        log_z = bg.reference(model).log_evidence
        expected = {
            "prior-density": model.log_prior(w),
            "likelihood": model.log_likelihood(w),
            "g": model.log_joint(w),
            "Z": log_z,
            "posterior-density": model.log_joint(w) - log_z,
        }
        shown = {name: log_of(page.inner_text(f"#{name}")) for name in expected}
        assert shown == pytest.approx(expected, abs=5.1e-5)  # five digits
        column = page.locator("#points td:last-child, #others").all_inner_texts()
        assert sum(map(log_of, column)) == pytest.approx(shown["likelihood"], abs=21 * 5e-6 + 5e-5)
        slope = model.decision_boundary(w).slope
        assert float(page.inner_text("#slope")) == pytest.approx(slope, rel=5e-5)


def test_sliders_and_dragging_move_everything_at_once(lesson, page):
    before = typed_w(page)
    page.press("#w1", "ArrowRight")
    assert typed_w(page)[0] > before[0]
    box = page.locator("#map").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 100)
    page.mouse.down()
    start = typed_w(page)
    page.mouse.move(box["x"] + 150, box["y"] + 60)
    page.mouse.up()
    assert np.all(np.greater(typed_w(page), start))
    marker = page.locator("#map circle").last.bounding_box()
    assert marker["x"] + marker["width"] / 2 == pytest.approx(box["x"] + 150, abs=2)
    assert log_of(page.inner_text("#g")) == pytest.approx(
        lesson().log_joint(typed_w(page)), abs=1e-4
    )


def test_a_step_by_hand_follows_the_rule(lesson, page):
    model = lesson()
    for _ in range(12):
        here = page.evaluate("state.w")
        page.click("#step")
        there = page.evaluate("state.proposal.w")
        ratio = log_of(page.inner_text("#ratio").rpartition(" ")[2])
        assert ratio == pytest.approx(model.log_joint(there) - model.log_joint(here), abs=5.1e-4)
        page.click("#step")
        is_accepted = "accept" in page.inner_text("#decision")
        log_u = np.log(float(re.search(r"u = (\S+)", page.inner_text("#decision"))[1]))
        assert is_accepted == (log_u < ratio) or abs(log_u - ratio) < 1.1e-3
        assert page.evaluate("state.w") == (there if is_accepted else here)


def test_names_stay_text_and_a_phone_can_read_them(lesson, page):
    assert all(name in page.inner_text("body") for name in [*NAMES, "</b>yes", "&amp;no"])
    assert page.evaluate("[window.ran ?? 0, document.scripts.length]") == [0, 2]
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert smallest_text(page) >= 12


def test_the_polynomial_lesson(page, tmp_path):
    x, y = curve()
    assert write(tmp_path, pd.DataFrame({NAMES[0]: 1990 + x, NAMES[1]: 100 * y})) == 0
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "page.html").as_uri())
    page.fill("#degree-box", "5")
    page.fill("#variance-box", "10")
    page.fill("#degree-box", "12")
    page.press("#degree-box", "Tab")
    assert page.input_value("#degree-box") == "5"
    assert f"mean {1990 + x.mean():.4f}" in page.inner_text("#preparation")
    standard = [(each - each.mean()) / each.std() for each in (x, y)]
    found = bg.select_degree(*standard, range(10), prior_var=10)
    assert page.inner_text("#log-Z") == f"{found.table['log_evidence'][5]:.3f}"
    assert int(page.inner_text("#best")) == found.best
    residuals = 100 * (y - np.polyval(np.polyfit(x, y, 5), x))
    assert float(page.inner_text("#least-residual")) == pytest.approx(residuals.std(), rel=1e-3)
    assert (page.evaluate("window.ran ?? 0"), smallest_text(page) >= 12) == (0, True)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1, 2, 3], "y": [0, 1, 0]}, "takes two features"),
        ({"a": [1, 2, 3], "b": [3, 1, 7], "y": [0.5, 1, 2]}, "takes one feature"),
        ({"a": [1, 1, 1], "b": [3, 1, 7], "y": [0, 1, 0]}, "two different values"),
        ({"a": list("pqp"), "b": [3, 1, 7], "y": [0, 1, 0]}, "not numeric"),
        ({"a": np.sin(np.arange(10_001)), "y": np.arange(10_001)}, "10,000"),
    ],
)
def test_data_that_suit_no_lesson(columns, message, tmp_path, capsys):
    assert write(tmp_path, pd.DataFrame(columns)) == 2
    assert message in capsys.readouterr().err


@pytest.mark.long
def test_the_example_is_served(page):
    command = [sys.executable, "-m", "bayesgauge", "explore", "--headless", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(re.search(r"http://[\d.]+:\d+", server.stdout.readline())[0])
            assert page.locator("#points tr").count() == 12
        finally:
            server.terminate()
