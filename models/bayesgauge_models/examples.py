"""Two small real data sets. Their credits are in data/README.md."""

from importlib import resources

import pandas as pd

from bayesgauge_models.core.arguments import one_of

EXAMPLES = ("penguins", "cars")


def example_data(name: str) -> pd.DataFrame:
    """Return "penguins" (Gorman, Williams and Fraser 2014) or "cars" (Donoho and Ramos 1982).

    Both have some missing values.

    >>> bg.example_data("penguins").shape
    (344, 8)
    """
    file = resources.files(__package__) / "data" / f"{one_of('example', name, EXAMPLES)}.csv"
    with file.open("rb") as stream:
        return pd.read_csv(stream)
