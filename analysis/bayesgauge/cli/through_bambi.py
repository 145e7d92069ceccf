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

from bayesgauge.cli.parser import refuse_flags
from bayesgauge.cli.tables import match_column
from bayesgauge.support.extras import require_extra
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.limits import MAX_MULTILEVEL_PARAMETERS, require_at_most
from bayesgauge_models.tables import columns as cells
from bayesgauge_models.tables.formulas import NUMPY_FUNCTIONS
from bayesgauge_models.tables.labels import Classes
from bayesgauge_models.tables.preparation import steps_of

if TYPE_CHECKING:
    import bambi as bmb

_FUNCTIONS = (*NUMPY_FUNCTIONS, "C", "I", "center", "offset", "p", "scale")
_TOKEN = re.compile(
    r"`(?P<quoted>[^`]+)`|(?P<function>[^\W\d][\w.]*)\s*\(|(?P<name>[^\W\d][\w.]*)"
    r"|\d++\.?+\d*+(?![eE])|\*\*\s*\d\b(?!\s*\*\*)|\*(?!\*)|[-+/:|~(),\s]"
    r"|(?P<other>\*\*|[\d.]+[eE][-+]?\d*|.)"
)
# A plain target, groups, and what is inside p() or C(). Elsewhere a product could overflow.
_COUNTS_AND_LABELS = re.compile(r"^(?:`[^`]*`|[^~(])*~|(?:\||\b[pC]\()(?:`[^`]*`|[^()])*")
_FAMILIES_OF_COUNTS = ("binomial", "poisson")  # with their negative and zero-inflated kinds
_FAMILIES_WITH_TRIALS = ("binomial", "beta_binomial", "zero_inflated_binomial")
_FAMILIES_OF_CLASSES = ("bernoulli", "categorical", "cumulative", "sratio")
_NOT_FOR_BAMBI = ("model", "degree", "degrees", "prior_var", "prior_scale", "noise_var", "trials")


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


def build(formula: str, table: pd.DataFrame, family: str, options: Namespace) -> bmb.Model:
    instead = "which take Bambi's default priors. For others, give SCRIPT.py:NAME"
    refuse_flags(options, _NOT_FOR_BAMBI, f"with --family or a formula with |, {instead}")
    if family in _FAMILIES_WITH_TRIALS and not formula.lstrip().startswith("p("):
        raise ValueError(f"The {family} family needs --formula 'p(successes, trials) ~ terms'.")
    bambi, columns = require_extra("bambi", "bambi"), list(table.columns)

    def as_in_file(token: re.Match[str]) -> str:
        name = token["quoted"] or token["name"]
        return _quoted(match_column(name, columns)) if name else token[0]

    columns_in(formula := _TOKEN.sub(as_in_file, formula))
    tokens = _TOKEN.finditer(" ".join(_COUNTS_AND_LABELS.findall(formula)))
    whole = {token["quoted"] or token["name"] for token in tokens}
    data = pd.DataFrame({name: _for_bambi(table[name], name in whole) for name in columns})
    functions = {name: getattr(np, name) for name in NUMPY_FUNCTIONS}
    try:
        model = bambi.Model(formula, data, family, link=options.link, extra_namespace=functions)
        model.build()
    except Exception as error:  # Bambi's parser has many kinds of its own
        raise ValueError(f"Bambi cannot build {formula!r}: {error}") from None
    for built in model.backend.distributional_components.values():
        for name, term in (built.component.common_terms | built.component.offset_terms).items():
            if bad := np.count_nonzero(~np.isfinite(term.data)):
                raise ValueError(f"The term {name} is not finite in {bad:,} rows.")
    y = model.response_term
    if family.endswith(_FAMILIES_OF_COUNTS) and (np.any(y.data % 1) or np.any(y.data < 0)):
        # PyMC would round them down without a word.
        raise ValueError(f"The {family} family needs counts, but {y.name} has other values.")
    return model


def with_target_for(
    family: str, table: pd.DataFrame, target: str, positive: str | None
) -> pd.DataFrame:
    """Choose the positive class as the built-in models do, where Bambi would choose the other."""
    if positive is not None and family != "bernoulli":
        raise ValueError(f"--positive does not apply to the {family} family.")
    if cells.is_category(table[target]) and family not in _FAMILIES_OF_CLASSES:
        raise ValueError(f"{target!r} holds text, but the {family} family needs numbers.")
    if family != "bernoulli":
        return table
    classes, table = Classes.learn(table[target], positive), table.copy()
    table[target] = classes.encode(table[target])
    step = f"The positive class is {classes.positive!r}."
    table.attrs[cells.PREPARATION] = (*steps_of(table), step)
    return table


def _for_bambi(column: pd.Series, may_be_whole: bool) -> pd.Categorical | np.ndarray:
    if not cells.is_category(column):
        values = cells.numbers(column)
        is_whole = may_be_whole and not np.any(values % 1) and np.abs(values).max() <= 2**53
        return values.astype(int) if is_whole else values
    levels = pd.Categorical(column.astype(str).to_numpy(object))
    remedy = "Leave it out, or merge levels."
    require_at_most(
        f"levels in {column.name!r}", len(levels.categories), MAX_MULTILEVEL_PARAMETERS, remedy
    )
    return levels


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z]\w*", name) else f"`{name}`"
