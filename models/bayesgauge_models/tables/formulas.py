"""Features written as a formula, coded by formulaic.

formulaic evaluates terms as Python. Stored models hold their formula, so only arithmetic and
a few named functions are let through, and opening a file can never run anything else.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Factor, Token
from formulaic.transforms import poly, stateful_transform

from bayesgauge_models.core.arguments import finite_array, listed
from bayesgauge_models.core.limits import MAX_DEGREE, MAX_WEIGHTS, require_design_fits
from bayesgauge_models.tables.coding import Coding
from bayesgauge_models.tables.columns import match_levels

NUMPY_FUNCTIONS = ("abs", "cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt")
_FUNCTIONS = (*NUMPY_FUNCTIONS, "C", "I", "center", "poly", "scale")
_SYNTAX = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.keyword, ast.Compare, ast.cmpop),
    *(ast.BinOp, ast.operator, ast.UnaryOp, ast.unaryop, ast.Call),
)
_POWER_REMEDY = "For the square of x, write I(x**2)."


@dataclass(frozen=True)
class ParsedFormula:
    target: str
    features: list[str]
    intercept: bool
    terms: formulaic.SimpleFormula


def parse(formula: str, *, stored: bool = False) -> ParsedFormula:
    """Read ``target ~ terms``. A stored model's formula is not checked for misleading terms."""
    try:
        aliased = _rewrite_code(formula, _with_aliases)
        if not stored:
            _check_operators(formula, DefaultFormulaParser().get_ast(aliased))
        parsed = formulaic.Formula(aliased)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(_unalias(f"The formula {formula!r} cannot be read: {error}")) from None
    left = [factor for term in getattr(parsed, "lhs", ()) for factor in term.factors]
    terms = getattr(parsed, "rhs", ())
    if len(left) != 1 or left[0].eval_method.value != "lookup" or isinstance(terms, tuple):
        raise ValueError(f"The formula {formula!r} must have the form 'column ~ terms'.")
    features = [name for term in terms for factor in term.factors for name in _columns(factor)]
    intercept = any(str(term) == "1" for term in terms)
    return ParsedFormula(left[0].expr, list(dict.fromkeys(features)), intercept, terms)


def _rewrite_code(formula: str, rewrite: Callable[[str], str]) -> str:
    """Apply ``rewrite`` to each piece of Python in the formula, such as ``log(x)``."""
    done, rest = "", formula
    for token in tokenize(formula):
        before, text, rest = rest.partition(token.token) if token.token in rest else ("", "", rest)
        done += before + (rewrite(text) if token.kind is Token.Kind.PYTHON else text)
    return done + rest


def _alias(name: str) -> str:
    """Return an identifier for a column. formulaic's own are equal for `cost $` and `cost %`."""
    return f"_column_{name.encode().hex()}_"


def _with_aliases(code: str) -> str:
    return re.sub(r"`([^`]*)`", lambda match: _alias(match[1]), code)


def _unalias(text: str, form: str = "`{}`") -> str:
    pattern = r"\b_column_((?:[0-9a-f]{2})*)_\b"
    return re.sub(pattern, lambda match: form.format(bytes.fromhex(match[1]).decode()), text)


def _check_operators(formula: str, tree: object) -> None:
    """Refuse ``.``, and a term crossed with itself: x^2, x*x and x:x all reduce to x."""
    nodes = [tree]
    for node in (node for node in nodes if isinstance(node, ASTNode)):
        nodes += node.args
    for node in (node for node in reversed(nodes) if isinstance(node, ASTNode)):
        if node.operator.symbol == ".":
            raise ValueError(
                f"The '.' in {formula!r} is not supported. Name the columns or, to use all the "
                "others, use from_frame (on the command line, --target)."
            )
        if node.operator.symbol in ("^", "**", "*", ":"):
            left, right = ({str(term) for term in side.to_terms()} for side in node.args)
            is_power = node.operator.symbol in ("^", "**") and right != {"1"}
            if len(left - {"1"}) == 1 and (is_power or left == right):
                raise ValueError(
                    f"In {formula!r}, {node.operator.symbol} crosses a term with itself, which "
                    f"leaves it unchanged. {_POWER_REMEDY}"
                )


def _columns(factor: Factor) -> list[str]:
    """Return the columns that a factor reads, refusing anything but plain arithmetic."""
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    code, shown = re.sub(r"\bnp\.", "", factor.expr), _unalias(factor.expr)
    nodes = list(ast.walk(ast.parse(code, mode="eval")))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = [call.func for call in calls]
    is_plain = all(isinstance(node, _SYNTAX) for node in nodes) and all(
        getattr(function, "id", None) in _FUNCTIONS for function in called
    )
    # formulaic rewrites text between backticks, so it would not run the code checked here.
    if not is_plain or code.count("`") > 1:
        raise ValueError(
            f"The formula term {shown!r} is not allowed. Terms may use columns, numbers, "
            f"arithmetic and {listed(_FUNCTIONS, 20)}. Compute anything else as a column."
        )
    for call in calls:
        sizes = [getattr(n, "value", 0) for n in (*call.args, *(k.value for k in call.keywords))]
        if ast.unparse(call.func) == "poly" and any(
            isinstance(size, int) and size > MAX_DEGREE for size in sizes
        ):
            raise ValueError(f"{shown} is over the limit of degree {MAX_DEGREE}.")
    return [_unalias(n.id, "{}") for n in nodes if isinstance(n, ast.Name) and n not in called]


def _with_levels(code: str, plain: Coding) -> str:
    """Write ``k == 2`` as ``k == '2'`` where k is a category, since levels are held as text."""
    tree = ast.parse(_with_aliases(code).strip(), mode="eval")
    original = ast.unparse(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and re.search(r"\^ [-\d.]+$", ast.unparse(node)):
            raise ValueError(f"In {code}, ^ is not a power. {_POWER_REMEDY}")
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            # C(k) and I(k) have the levels of k.
            names = [re.sub(r"^([CI]\()+|\)+$", "", ast.unparse(side)) for side in sides]
            levels = [plain.levels.get(_unalias(name, "{}")) for name in names]
            known = next(filter(None, levels), ())
            node.left, *node.comparators = (
                side if own else _as_level(side, known, code)
                for side, own in zip(sides, levels, strict=True)
            )
    return code if ast.unparse(tree) == original else _unalias(ast.unparse(tree))


def _as_level(side: ast.expr, levels: tuple[str, ...], code: str) -> ast.expr:
    """Return one side of a comparison, given the levels of the other: none if it is numeric."""
    try:
        value = ast.literal_eval(side)
    except ValueError:
        value = None
    if not levels and not isinstance(value, str):
        return side
    [level] = match_levels(pd.Series([value], dtype=object), levels)
    if value is None or pd.isna(level):
        raise ValueError(
            f"In {code}, {_unalias(ast.unparse(side))} can never match. Compare the column with "
            + (f"one of its levels: {listed(levels)}." if levels else "a number.")
        )
    return ast.Constant(level)


@stateful_transform
def _checked_poly(
    x: pd.Series, degree: int = 1, raw: bool = False, _state: object = None
) -> object:
    if not raw and (distinct := len(np.unique(x))) <= degree:
        raise ValueError(f"There are {distinct} distinct values. Use a degree below {distinct}.")
    return poly(x, degree, raw, _state=_state)


@dataclass(frozen=True)
class FormulaCoding(Coding):
    """Terms such as ``scale(x)`` keep what they learnt from the first ``fitted_rows`` rows."""

    formula: str
    fitted_rows: int
    spec: formulaic.ModelSpec

    @classmethod
    def checked(cls, formula: str, plain: Coding, table: pd.DataFrame) -> FormulaCoding:
        """Code the formula of a new model, which ``parse`` has accepted."""
        formula = _rewrite_code(formula, lambda code: _with_levels(code, plain))
        return cls.of(formula, plain, table, poly=_checked_poly)

    @classmethod
    def of(
        cls, formula: str, plain: Coding, table: pd.DataFrame, **functions: object
    ) -> FormulaCoding:
        """Code the formula exactly as written, so that a stored model keeps its design."""
        terms, table = parse(formula, stored=True).terms, plain.table(table)
        require_design_fits(len(table), _least_width(terms, table))
        # An array, unlike a DataFrame, can hold both the intercept and a column named Intercept.
        spec = formulaic.ModelSpec(formula=terms, output="numpy")
        spec = _materialise(spec, table, **functions).model_spec
        return cls(plain.columns, plain.levels, plain.intercept, formula, len(table), spec)

    @property
    def names(self) -> list[str]:
        return [_unalias(name) for name in self.spec.column_names[self.intercept :]]

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        matrix = _materialise(self.spec, table)[:, self.intercept :]
        return finite_array(f"Each term of {self.formula!r}", matrix)


def _least_width(terms: formulaic.SimpleFormula, table: pd.DataFrame) -> int:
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


def _materialise(
    spec: formulaic.ModelSpec, table: pd.DataFrame, **functions: object
) -> formulaic.ModelMatrix:
    functions |= {name: getattr(np, name) for name in NUMPY_FUNCTIONS}
    table = pd.concat([table, table.rename(columns=_alias)], axis="columns")
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", DataMismatchWarning)
        try:
            return spec.get_model_matrix(table, context=functions, na_action="raise")
        except (FormulaicError, DataMismatchWarning) as error:
            cause = _unalias(str(error))
            raise ValueError(f"The formula cannot be applied to these rows: {cause}") from None
