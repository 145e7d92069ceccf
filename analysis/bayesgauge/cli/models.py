"""From the command line's arguments to models."""

from __future__ import annotations

import runpy
import sys
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayesgauge as bg
from bayesgauge._models import LinearRegression, LogisticRegression, PolynomialRegression
from bayesgauge.cli import through_bambi
from bayesgauge.cli.parser import refuse_flags
from bayesgauge.cli.tables import match_column, read_table
from bayesgauge.targets.adapters import snapshot
from bayesgauge_models.core.arguments import listed, one_of
from bayesgauge_models.core.capabilities import HasFacts
from bayesgauge_models.core.limits import require_design_fits
from bayesgauge_models.regression import Regression
from bayesgauge_models.tables import columns as cells
from bayesgauge_models.tables.preparation import steps_of, with_standardised

# A target with this few whole values is more likely to be classes than a measurement.
_MOST_CLASSES_MISTAKEN = 5
_FAMILIES: dict[str, type[Regression]] = {
    "logistic": LogisticRegression,
    "linear": LinearRegression,
    "polynomial": PolynomialRegression,
}
_ONLY_FOR = {
    "logistic": ("link", "positive", "trials"),
    "linear": ("noise_var",),
    "polynomial": ("noise_var", "degree"),
}
_FOR_SOME = [name for names in _ONLY_FOR.values() for name in names]
_OF_A_TABLE = (
    *("target", "features", "formula", "model", "family", "no_intercept", "standardize"),
    *("prior_var", "prior_scale", *_FOR_SOME),
)


def build_model(options: Namespace) -> Any:
    is_stan = options.file.endswith(".stan")
    if options.data is not None and not is_stan:
        raise ValueError(f"--data is for a Stan program, and {options.file} does not end in .stan.")
    if is_stan or is_script(options.file):
        refuse_flags(options, _OF_A_TABLE, "to a Stan program or a script's model")
    if is_stan:
        return bg.StanModel(Path(options.file), options.data)
    if is_script(options.file):
        return from_script(options.file)
    source = Source(options, [options.formula] if options.formula else [], [options.features])
    [model] = source.models().values()
    return model


def is_script(text: str) -> bool:
    return text.rpartition(":")[0].endswith(".py")


def from_script(text: str) -> Any:
    """Run the user's script, as Python would, and return one thing that it defines."""
    path, _, name = text.rpartition(":")
    if not Path(path).is_file():
        raise ValueError(f"There is no file {path}.")
    sys.path.append(str(Path(path).resolve().parent))
    defined = runpy.run_path(path)
    return defined[one_of(f"name in {path}", name, [key for key in defined if key[0] != "_"])]


class Source:
    """The complete rows of a file, on which one model or several are built."""

    def __init__(self, options: Namespace, formulas: list[str], feature_sets: list[Any]) -> None:
        self._options, self._formulas = options, formulas
        self.is_for_bambi, target = through_bambi.is_for_bambi(options, formulas), options.target
        if formulas:
            from bayesgauge_models.tables.formulas import parse

            if target or any(feature_sets) or options.no_intercept:
                raise ValueError(
                    "--formula takes the place of --target, --features and --no-intercept."
                )
            if self.is_for_bambi:
                columns_used = [through_bambi.columns_in(formula) for formula in formulas]
                target, feature_sets = columns_used[0][0], [names for _, names in columns_used]
            else:
                parsed = [parse(formula) for formula in formulas]
                target, feature_sets = parsed[0].target, [each.features for each in parsed]
        if target is None:
            raise ValueError("Name the column to predict with --target, or give --formula.")
        named = [target, options.trials, *(name for names in feature_sets for name in names or ())]
        used = None if None in feature_sets else list(filter(None, named))
        table = cells.as_frame(options.file, read_table(options.file, target, options, used))
        columns = list(table.columns)
        self.target = one_of("column", match_column(target, columns), columns)
        self._trials = options.trials and match_column(options.trials, columns)
        outcomes = [self.target, *filter(None, [self._trials])]
        others = [column for column in columns if column not in outcomes]
        self.feature_sets = [
            others if names is None else [match_column(name, columns) for name in names]
            for names in feature_sets
        ]
        features = list(dict.fromkeys(name for names in self.feature_sets for name in names))
        require_design_fits(len(table), len(features))
        self.table = cells.complete_rows(cells.select(table, dict.fromkeys(outcomes + features)))
        if None in feature_sets:
            _warn_of_row_numbers(table[others])
        if options.standardize:
            self.table = with_standardised(self.table, features)

    def models(self) -> dict[str, Any]:
        if self.is_for_bambi:
            return self._bambi_models()
        kind = self.kind()
        family, settings = _FAMILIES[kind], self.settings(kind)
        if self._formulas:
            return {
                text: family.from_formula(text, self.table, **settings) for text in self._formulas
            }
        if kind == "polynomial":
            if "degree" not in settings:
                raise ValueError("A polynomial needs --degree.")
            self.only_feature()
        return {
            ",".join(names) or "intercept only": family.from_frame(
                self.table, self.target, names, **settings
            )
            for names in self.feature_sets
        }

    def _bambi_models(self) -> dict[str, Any]:
        options = self._options
        family = options.family or ("bernoulli" if self.kind() == "logistic" else "gaussian")
        count = self.table[self.target].nunique()
        if options.family is None and family == "bernoulli" and count > 2:
            raise ValueError(f"{self.target!r} has {count} values. Say which --family it follows.")
        table = through_bambi.with_target_for(family, self.table, self.target, options.positive)
        formulas = self._formulas or [
            through_bambi.formula_of(self.target, names, not options.no_intercept)
            for names in self.feature_sets
        ]
        models = {f: snapshot(through_bambi.build(f, table, family, options)) for f in formulas}
        for model in models.values():
            assert isinstance(model, HasFacts)
            model.preparation = steps_of(table)
        return models

    def only_feature(self) -> pd.Series:
        for names in self.feature_sets:
            if len(names) != 1:
                raise ValueError(
                    f"A polynomial has one feature. Choose among {listed(names)} with --features."
                )
        return self.table[self.feature_sets[0][0]]

    def kind(self) -> str:
        options, target = self._options, self.table[self.target]
        if options.model:
            return str(options.model)
        if options.degree is not None:
            return "polynomial"
        if options.noise_var is not None:
            return "linear"
        is_asked_for = any(getattr(options, name) for name in _ONLY_FOR["logistic"])
        if is_asked_for or cells.is_category(target):
            return "logistic"
        values = np.unique(cells.numbers(target))
        few_and_whole = len(values) <= _MOST_CLASSES_MISTAKEN and not np.any(values % 1)
        return "logistic" if len(values) <= 2 or few_and_whole else "linear"

    def settings(self, kind: str) -> dict[str, Any]:
        others = [name for name in _FOR_SOME if name not in _ONLY_FOR[kind]]
        others += ["no_intercept"] if kind == "polynomial" else []
        refuse_flags(self._options, others, f"to a {kind} model")
        given = vars(self._options) | {"trials": self._trials}
        names = ("prior_var", "prior_scale", *_ONLY_FOR[kind])
        settings = {name: given[name] for name in names if given[name] is not None}
        return settings | {"intercept": False} if given["no_intercept"] else settings


def _warn_of_row_numbers(table: pd.DataFrame) -> None:
    for name, column in table.items():
        if len(column) >= 10 and column.dtype.kind in "iuf" and (column.diff()[1:] == 1).all():
            warnings.warn(
                f"Column {name!r} counts up by one, like an identifier, and is being used as a "
                "feature. To leave it out, name the others with --features.",
                stacklevel=1,
            )
