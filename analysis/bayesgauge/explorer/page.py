"""The marimo page that ``bayesgauge explore`` opens."""

import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="bayesgauge: logistic regression")

with app.setup:
    from typing import Any


@app.cell
def _() -> Any:
    import marimo as mo

    from bayesgauge.explorer.lesson import Lesson

    return Lesson, mo


@app.cell
def _(mo: Any) -> Any:
    w1 = mo.ui.slider(-8, 8, 0.1, value=1.0, label="w₁", show_value=True)
    w2 = mo.ui.slider(-8, 8, 0.1, value=1.0, label="w₂", show_value=True)
    prior_var = mo.ui.slider(
        steps=[0.5, 1, 2, 5, 10, 30, 100], value=10, label="prior variance", show_value=True
    )
    with_draws = mo.ui.checkbox(label="Laplace and Metropolis-Hastings draws")
    mo.vstack(
        [
            mo.md(
                "## Logistic regression with two weights\n"
                "The sex of twelve penguins (t = 1 is male), with P(t = 1) = sigmoid(wᵀx). "
                "g(w) is the prior density times the likelihood, and Z is the integral of g."
            ),
            mo.hstack([w1, w2, prior_var, with_draws], wrap=True),
        ]
    )
    return prior_var, w1, w2, with_draws


@app.cell
def _(Lesson: Any, prior_var: Any) -> Any:
    lesson = Lesson(prior_var.value)
    return (lesson,)


@app.cell
def _(lesson: Any, mo: Any, w1: Any, w2: Any) -> Any:
    w = [w1.value, w2.value]
    _numbers = lesson.numbers(w)
    _cells = [
        f'<div>{_name}<br><b id="{_name.replace(" ", "-")}">{_value:.5g}</b></div>'
        for _name, _value in _numbers.items()
    ]
    _row = "".join(_cells).replace(">nan<", ">none<").replace(">inf<", ">vertical<")
    mo.Html(f'<div style="display:flex;flex-wrap:wrap;gap:1rem 2.5rem">{_row}</div>')
    return (w,)


@app.cell
def _(lesson: Any, mo: Any, w: Any, with_draws: Any) -> None:
    mo.as_html(lesson.figure(w, with_draws.value))


@app.cell
def _(lesson: Any, mo: Any, w: Any) -> None:
    _table = lesson.points(w).to_html(index=False, border=0, float_format="{:.3f}".format)
    mo.md(f"The likelihood is the product of the last column.\n\n{_table}")


if __name__ == "__main__":
    app.run()
