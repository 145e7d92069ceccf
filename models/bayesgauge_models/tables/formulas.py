"""Features written as a formula, coded by formulaic.

formulaic evaluates terms as Python. Stored models hold their formula, so only arithmetic and
a few named functions are let through, and opening a file can never run anything else.
"""

from __future__ import annotations

import ast
import re
import warnings
from dataclasses import dataclass
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError

from bayesgauge_models.arguments import finite_array, listed
from bayesgauge_models.limits import MAX_DEGREE, MAX_WEIGHTS, require_design_fits
from bayesgauge_models.tables.coding import Coding

_NUMPY_FUNCTIONS = ("abs", "cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt")
_FUNCTIONS = (*_NUMPY_FUNCTIONS, "C", "I", "center", "poly", "scale")
_SYNTAX = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.keyword, ast.Compare, ast.cmpop),
    *(ast.BinOp, ast.operator, ast.UnaryOp, ast.unaryop),
)


@dataclass(frozen=True)
class ParsedFormula:
    target: str
    features: list[str]
    intercept: bool
    terms: Any


def parse(formula: str) -> ParsedFormula:
    try:
        parsed: Any = formulaic.Formula(formula)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"The formula {formula!r} cannot be read: {error}") from None
    left = [factor for term in getattr(parsed, "lhs", ()) for factor in term.factors]
    if len(left) != 1 or left[0].eval_method.value != "lookup" or isinstance(parsed.rhs, tuple):
        raise ValueError(f"The formula {formula!r} must have the form 'column ~ terms'.")
    features = [
        column for term in parsed.rhs for factor in term.factors for column in _columns(factor)
    ]
    intercept = any(str(term) == "1" for term in parsed.rhs)
    return ParsedFormula(left[0].expr, list(dict.fromkeys(features)), intercept, parsed.rhs)


def _columns(factor: Any) -> list[str]:
    """Return the columns that a factor reads, refusing anything but plain arithmetic."""
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    quoted = re.findall(r"`([^`]*)`", factor.expr)
    if any(mark in name for name in quoted for mark in "'\"\\"):
        # A backtick inside a string could hide code from the check below.
        raise ValueError(f"In {factor.expr!r}, a column name with quotes is not allowed.")
    code = re.sub(r"\bnp\.", "", re.sub(r"`[^`]*`", "0", factor.expr))
    nodes = list(ast.walk(ast.parse(code, mode="eval")))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = [call.func for call in calls]
    if not all(isinstance(node, (*_SYNTAX, ast.Call)) for node in nodes) or not all(
        getattr(function, "id", None) in _FUNCTIONS for function in called
    ):
        raise ValueError(
            f"The formula term {factor.expr!r} is not allowed. Terms may use columns, numbers, "
            f"arithmetic and {listed(_FUNCTIONS, 20)}. Compute anything else as a column."
        )
    for call in calls:
        sizes = [getattr(n, "value", 0) for n in (*call.args, *(k.value for k in call.keywords))]
        if ast.unparse(call.func) == "poly" and any(
            isinstance(size, int) and size > MAX_DEGREE for size in sizes
        ):
            raise ValueError(f"{factor.expr} is over the limit of degree {MAX_DEGREE}.")
    return quoted + [n.id for n in nodes if isinstance(n, ast.Name) and n not in called]


@dataclass(frozen=True)
class FormulaCoding(Coding):
    """Terms such as ``scale(x)`` keep what they learnt from the first ``fitted_rows`` rows."""

    formula: str
    fitted_rows: int
    spec: Any

    @classmethod
    def of(cls, formula: str, plain: Coding, table: pd.DataFrame) -> FormulaCoding:
        terms, table = parse(formula).terms, plain.table(table)
        require_design_fits(len(table), _least_width(terms, table))
        spec = _materialise(formulaic.ModelSpec(formula=terms), table).model_spec
        return cls(plain.columns, plain.levels, plain.intercept, formula, len(table), spec)

    @property
    def names(self) -> list[str]:
        return list(self.spec.column_names)[self.intercept :]

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        matrix = _materialise(self.spec, table).iloc[:, int(self.intercept) :]
        return finite_array(f"Each term of {self.formula!r}", matrix)


def _least_width(terms: Any, table: pd.DataFrame) -> int:
    """Count weights from the numbers of levels, before any column is made."""
    width = 0
    for term in terms:
        columns = 1
        for factor in term.factors:
            for name in _columns(factor):
                if factor.expr.startswith("C(") or table[name].dtype == "category":
                    levels = table[name].nunique()
                    if levels > MAX_WEIGHTS:
                        raise ValueError(
                            f"Column {name!r} has {levels:,} levels, like an identifier. "
                            "Leave it out of the formula."
                        )
                    columns *= max(levels - 1, 1)
        width += columns
    return width


def _materialise(spec: Any, table: pd.DataFrame) -> Any:
    functions = {name: getattr(np, name) for name in _NUMPY_FUNCTIONS}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", DataMismatchWarning)
        try:
            return spec.get_model_matrix(table, context=functions, na_action="raise")
        except (FormulaicError, DataMismatchWarning) as error:
            raise ValueError(f"The formula cannot be applied to these rows: {error}") from None
