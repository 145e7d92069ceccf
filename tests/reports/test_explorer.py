"""The interactive pages, in a browser, against the library's own numbers."""

import re
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesgauge as bg
from bayesgauge.cli import main
from bayesgauge.explorer.logistic import PRIOR_VARIANCES
from cases import classes, smallest_text

NAMES = ["</script><script>window.ran = 1</script>", "<!-- $data ${x} <b>体重", "<img src=x>"]


def write(folder, table, *flags):
    table.to_csv(folder / "data.csv", index=False)
    source = [str(folder / "data.csv"), "--target", table.columns[-1]]
    return main(["explore", *source, "--html", str(folder / "page.html"), *flags])


@pytest.fixture(scope="module")
def two_features(tmp_path_factory):
    """There are more rows than are listed, and at large weights g underflows."""
    (X, y), folder = classes(120), tmp_path_factory.mktemp("lesson")
    table = pd.DataFrame(X * [1, 40] + [5, 900], columns=NAMES[:2])
    assert write(folder, table.assign(**{NAMES[2]: np.where(y, "</b>yes", "&amp;no")})) == 0
    return (folder / "page.html").as_uri(), ((X - X.mean(axis=0)) / X.std(axis=0)).round(2), y


@pytest.fixture
def lesson(two_features, page):
    address, X, y = two_features
    page.goto(address)
    return lambda prior_var=10: bg.LogisticRegression(X, y, prior_var=prior_var, intercept=False)


@pytest.fixture(scope="module")
def cars(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cars")
    table = bg.example_data("cars").dropna()[["horsepower", "mpg"]]
    assert write(folder, table.set_axis(NAMES[:2], axis="columns")) == 0
    return (folder / "page.html").as_uri(), *table.to_numpy().T


@pytest.fixture(scope="module")
def penguins(tmp_path_factory):
    path = tmp_path_factory.mktemp("penguins") / "page.html"
    assert main(["explore", "--html", str(path)]) == 0
    return path.as_uri()


def number(page, name):
    return float(page.inner_text(f"#{name}"))


def is_in_view(page, selector):
    box, window = page.locator(selector).first.bounding_box(), page.viewport_size
    is_across = 0 <= box["x"] <= window["width"] - box["width"]
    return is_across and 0 <= box["y"] <= window["height"] - box["height"]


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
        assert sum(map(log_of, column)) == pytest.approx(shown["likelihood"], abs=22 * 5e-5)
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


def test_names_stay_text(lesson, page):
    assert all(name in page.inner_text("body") for name in [*NAMES, "</b>yes", "&amp;no"])
    assert page.evaluate("[window.ran ?? 0, document.scripts.length]") == [0, 2]


def test_a_row_adds_up_by_hand(penguins, page):
    page.goto(penguins)
    assert page.locator("#points tr").count() == 12
    for move in ("#clear", "#many-steps"):
        page.click(move)
        for row in page.locator("#points tr").all_inner_texts():
            x1, x2, t, z, probability, likelihood = map(float, row.split())
            assert z == pytest.approx(np.dot(typed_w(page), [x1, x2]), rel=5e-6, abs=1e-12)
            assert probability == pytest.approx(special.expit(z), rel=1e-4)
            assert likelihood == pytest.approx(probability if t else 1 - probability, abs=1e-5)


@pytest.mark.parametrize("size", [(1366, 625), (320, 568), (900, 700)], ids=str)
def test_the_readings_stay_in_view_on_any_screen(size, penguins, cars, page):
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    for address in (penguins, cars[0]):
        page.goto(address)
        page.evaluate("scrollTo(0, 900)")
        assert page.evaluate("document.documentElement.scrollWidth") <= size[0]
        assert smallest_text(page) >= 12
        wanted = ".readings output" + (", .plots figure" if size[0] > 800 else "")
        count = page.locator(wanted).count()
        assert count >= 2
        assert all(is_in_view(page, f"{wanted} >> nth={each}") for each in range(count))


def test_controls_and_numbers_agree_after_back_and_reload(penguins, cars, page):
    page.goto(penguins)

    def go_away_and_back():
        page.goto(cars[0])
        page.go_back()

    for leave_and_return in (page.reload, go_away_and_back):
        page.press("#w1", "End")
        page.press("#variance", "ArrowLeft")
        leave_and_return()
        w, variance = typed_w(page), float(page.input_value("#variance-box"))
        assert [float(page.input_value(f"#w{axis}")) for axis in (1, 2)] == w
        assert PRIOR_VARIANCES[int(page.input_value("#variance"))] == variance
        density = stats.norm.pdf(w, scale=np.sqrt(variance)).prod()
        assert number(page, "prior-density") == pytest.approx(density, rel=1e-4)


@pytest.mark.usefixtures("only_chromium")
def test_a_swipe_scrolls_and_a_tap_moves_w(penguins, browser):
    with browser.new_context(viewport={"width": 390, "height": 700}, has_touch=True) as phone:
        page = phone.new_page()
        page.goto(penguins)
        # The tap comes first, since one made while the page still glides only stops it.
        start = typed_w(page)
        page.tap("#map")
        assert typed_w(page) != start
        page.click("#many-steps")
        page.evaluate("byId('map').scrollIntoView({block: 'center'})")
        before, chain, top = typed_w(page), page.inner_text("#chain"), page.evaluate("scrollY")
        touch = partial(phone.new_cdp_session(page).send, "Input.dispatchTouchEvent")
        for kind, y in (("Start", 400), ("Move", 350), ("Move", 300), ("End", 300)):
            touch({"type": f"touch{kind}", "touchPoints": [{"x": 200, "y": y}]})
        page.wait_for_function(f"scrollY > {top}")
        assert (typed_w(page), page.inner_text("#chain")) == (before, chain)


def test_a_box_follows_its_slider_while_it_has_the_focus(penguins, page):
    page.goto(penguins)
    page.focus("#w1-box")
    page.evaluate("byId('w1').value = 3; byId('w1').dispatchEvent(new Event('input'))")
    assert typed_w(page)[0] == 3


def test_the_boxes_step_and_say_what_became_of_what_was_typed(penguins, page):
    page.goto(penguins)
    for key, expected in (("ArrowUp", "30"), ("ArrowDown", "10"), ("ArrowDown", "5")):
        page.press("#variance-box", key)
        assert page.input_value("#variance-box") == expected
    for typed, words, used in (("0.6", "Using 0.5, the nearest", "0.5"), ("-3", "above 0", "0.5")):
        page.fill("#variance-box", "")
        page.locator("#variance-box").press_sequentially(typed)
        page.press("#variance-box", "Tab")
        assert words in page.inner_text("#remark")
        assert page.input_value("#variance-box") == used
    page.fill("#step-size", "-1")
    page.click("#step")
    assert "above 0" in page.inner_text("#step-remark")
    assert page.inner_text("#proposal") == "none yet"


def test_w_and_the_noise_follow_a_tighter_prior(penguins, page):
    page.goto(penguins)
    page.fill("#w1-box", "8")
    page.press("#variance", "Home")
    assert page.inner_text("#off-map") == ""
    assert float(page.input_value("#step-size")) <= np.sqrt(PRIOR_VARIANCES[0])


def test_no_tick_is_clipped(penguins, page):
    page.goto(penguins)
    page.evaluate("new Plot(byId('map'), [0, 1500000], [-1e6, 0])")
    whole = page.locator("#map").bounding_box()
    for box in (label.bounding_box() for label in page.locator("#map > text").all()):
        assert whole["x"] <= box["x"] <= whole["x"] + whole["width"] - box["width"]


def test_three_moves_show_overfitting_and_its_cure(cars, page):
    page.goto(cars[0])
    at_first = number(page, "least-held-out"), number(page, "least-residual")
    page.press("#degree", "End")
    assert number(page, "least-residual") < at_first[1] / 2
    assert number(page, "least-held-out") > 10 * at_first[0]
    page.press("#variance", "End")
    unheld = number(page, "posterior-held-out")
    page.fill("#variance-box", "1")
    assert number(page, "posterior-held-out") < min(0.8 * unheld, 1.2 * at_first[0])


def test_the_polynomial_lessons_numbers_are_right(cars, page):
    address, x, y = cars
    page.goto(address)
    page.fill("#degree-box", "5")
    page.fill("#variance-box", "10")
    page.fill("#degree-box", "-3")
    page.press("#degree-box", "Tab")
    assert page.input_value("#degree-box") == "5"
    assert "from 0 to 9" in page.inner_text("#remark")
    fitted, held_out = (np.transpose(page.evaluate(f"data.{n}")) for n in ("fitted", "heldOut"))
    assert sorted(zip(*np.hstack([fitted, held_out]), strict=True)) == sorted(
        zip(x, y, strict=True)
    )
    scaled = np.interp(fitted[0], [x.min(), x.max()], [-1, 1]), (fitted[1] - y.mean()) / y.std()
    found = bg.select_degree(*scaled, range(10), prior_var=10)
    assert page.inner_text("#log-Z") == f"{found.table['log_evidence'][5]:.3f}"
    assert page.inner_text("#degrees .marked td") == page.inner_text("#best") == str(found.best)
    curve = np.polynomial.Polynomial.fit(*fitted, 5)
    for name, (at, outcomes) in (("least-residual", fitted), ("least-held-out", held_out)):
        error = np.sqrt(np.mean((outcomes - curve(at)) ** 2))
        assert number(page, name) == pytest.approx(error, rel=5e-4)
    assert page.evaluate("window.ran ?? 0") == 0


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1, 2, 3], "y": [0, 1, 0]}, "takes two features"),
        ({"a": [1, 2, 3], "b": [3, 1, 7], "y": [0.5, 1, 2]}, "takes one feature"),
        ({"a": [1, 1, 1], "b": [3, 1, 7], "y": [0, 1, 0]}, "two different values"),
        ({"a": list("pqp"), "b": [3, 1, 7], "y": [0, 1, 0]}, "not numeric"),
        ({"a": [1, 4, 2, 9, 7], "y": [3, 9, 5, 19, 15]}, "Choose columns with some scatter"),
        ({"a": np.sin(np.arange(10_001)), "y": np.arange(10_001)}, "10,000"),
    ],
)
def test_data_that_suit_no_lesson(columns, message, tmp_path, capsys):
    assert write(tmp_path, pd.DataFrame(columns)) == 2
    assert message in capsys.readouterr().err


@pytest.mark.long
def test_a_lesson_is_served(page, tmp_path):
    (path := tmp_path / "few.csv").write_text("x,y\n1,2.5\n2,1\n3,4\n4,3\n5,7\n6,4\n")
    command = [sys.executable, "-m", "bayesgauge", "explore", path, "--target", "y", "--headless"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(re.search(r"http://[\d.]+:\d+", server.stdout.readline())[0])
            assert page.locator("#degrees tr").count() == 3
        finally:
            server.terminate()
