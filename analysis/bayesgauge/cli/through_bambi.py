"""Formulas with group effects or another family, which Bambi turns into models.

Bambi looks a formula's names up in Python's namespace. So a formula may hold only the file's
columns, numbers, operators and a few functions, and can never run anything else.
"""

from __future__ import annotations

import re
from argparse import Namespace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesgauge.cli.tables import match_column
from bayesgauge.extras import require_extra
from bayesgauge_models.arguments import listed
from bayesgauge_models.limits import MAX_MULTILEVEL_PARAMETERS, require_at_most
from bayesgauge_models.tables import columns as cells
from bayesgauge_models.tables.formulas import NUMPY_FUNCTIONS

if TYPE_CHECKING:
    import bambi as bmb

_FUNCTIONS = (*NUMPY_FUNCTIONS, "C", "I", "center", "offset", "p", "scale")
_TOKEN = re.compile(
    r"`(?P<quoted>[^`]+)`|(?P<function>[^\W\d][\w.]*)\s*\(|(?P<name>[^\W\d][\w.]*)"
    r"|\d+\.?\d*|\*\*\s*\d\b(?!\s*\*\*)|\*(?!\*)|[-+/:|~(),\s]|(?P<other>\*\*|.)"
)
_NOT_FOR_BAMBI = (
    *("model", "degree", "degrees", "prior_var", "prior_scale"),
    *("noise_var", "positive", "trials"),
)


def is_for_bambi(options: Namespace, formulas: list[str]) -> bool:
    outside_quotes = (re.sub("`[^`]*`", "", formula) for formula in formulas)
    return options.family is not None or any("|" in text for text in outside_quotes)


def columns_in(formula: str) -> tuple[str, list[str]]:
    """Return the target, and every other column. Refuse whatever is not known to be data."""
    names: list[str] = []
    if re.search(r"[`)]\s*\(", formula):
        raise ValueError(f"The formula {formula!r} calls what is not a function. Is a + missing?")
    for token in _TOKEN.finditer(formula):
        if token["other"] or token["function"] not in (None, *_FUNCTIONS):
            raise ValueError(
                f"The formula {formula!r} may not hold {token['other'] or token['function']!r}. It "
                f"may use columns, in backticks if need be, and {listed(_FUNCTIONS, 20)}."
            )
        names += filter(None, [token["quoted"], token["name"]])
    if formula.count("~") != 1 or not formula.partition("~")[0].strip() or not names:
        raise ValueError(f"The formula {formula!r} must have the form 'column ~ terms'.")
    return names[0], list(dict.fromkeys(names[1:]))


def formula_of(target: str, features: list[str], has_intercept: bool) -> str:
    terms = [*(() if has_intercept else "0"), *map(_quoted, features)]
    return f"{_quoted(target)} ~ {' + '.join(terms) or 1}"


def bambi_model(formula: str, table: pd.DataFrame, family: str, options: Namespace) -> bmb.Model:
    for name in _NOT_FOR_BAMBI:
        if vars(options).get(name) is not None:
            raise ValueError(
                f"--{name.replace('_', '-')} does not apply with --family or a formula with |, "
                "which take Bambi's default priors. For others, give SCRIPT.py:NAME."
            )
    bambi, columns = require_extra("bambi", "bambi"), list(table.columns)

    def as_in_file(token: re.Match[str]) -> str:
        name = token["quoted"] or token["name"]
        return _quoted(match_column(name, columns)) if name else token[0]

    columns_in(formula := _TOKEN.sub(as_in_file, formula))
    data = pd.DataFrame({name: _for_bambi(table[name]) for name in columns})
    functions = {name: getattr(np, name) for name in NUMPY_FUNCTIONS}
    try:
        model = bambi.Model(formula, data, family, link=options.link, extra_namespace=functions)
        model.build()
    except Exception as error:  # Bambi's parser has many kinds of its own
        raise ValueError(f"Bambi cannot build {formula!r}: {error}") from None
    return model


def _for_bambi(column: pd.Series) -> pd.Categorical | np.ndarray:
    if not cells.is_category(column):
        values = cells.numbers(column)
        return values if np.any(values % 1) or np.abs(values).max() > 2**53 else values.astype(int)
    levels = pd.Categorical(column.astype(str).to_numpy(object))
    remedy = "Leave it out, or merge levels."
    require_at_most(
        f"levels in {column.name!r}", len(levels.categories), MAX_MULTILEVEL_PARAMETERS, remedy
    )
    return levels


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z]\w*", name) else f"`{name}`"
