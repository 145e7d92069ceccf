"""``bayesgauge explore``: choosing the lesson that suits a file's columns."""

from argparse import Namespace

from bayesgauge.cli.models import Source
from bayesgauge.explorer.logistic import example, logistic_page
from bayesgauge.explorer.page import serve
from bayesgauge.explorer.polynomial import polynomial_page
from bayesgauge.support.atomic import replacing
from bayesgauge_models.core.arguments import listed
from bayesgauge_models.core.limits import require_at_most
from bayesgauge_models.tables import columns as cells
from bayesgauge_models.tables.preparation import with_standardised

_HIGHEST_PORT, _MOST_ROWS = 65_535, 10_000


def explore(options: Namespace) -> None:
    if not 0 <= (options.port or 0) <= _HIGHEST_PORT:
        raise ValueError(f"--port must be from 0 to {_HIGHEST_PORT}; got {options.port}.")
    page = _page(options)
    if options.html is not None:
        with replacing(options.html) as temporary:
            temporary.write_text(page, encoding="utf-8")
        print(f"Wrote {options.html}, which opens offline.")
    if options.html is None or options.port is not None:
        serve(page, options.port, open_browser=not options.headless)


def _page(options: Namespace) -> str:
    if options.file is None:
        if options.target or options.features or options.positive:
            raise ValueError("--target, --features and --positive need a FILE.")
        return logistic_page(*example())
    if options.target is None:
        raise ValueError("Name the column to predict with --target.")
    source = Source(options, [], [options.features])
    table, [features], target = source.table, source.feature_sets, source.table[source.target]
    require_at_most("rows", len(table), _MOST_ROWS, "A lesson needs only a sample of them.")
    if target.name in features or len(set(features)) < len(features):
        raise ValueError(f"A column is named twice in {listed([target.name, *features])}.")
    for name in features:
        if cells.is_category(table[name]):
            raise ValueError(f"The feature {name!r} is not numeric, so it cannot be an axis.")
    for name in [*features, target.name]:
        if table[name].nunique() < 2:
            raise ValueError(f"The column {name!r} needs at least two different values.")

    is_measured = not cells.is_category(target) and target.nunique() > 2
    if len(features) == 1 and is_measured:
        if options.positive is not None:
            raise ValueError(f"--positive chooses a class, but {target.name!r} is numeric.")
        return polynomial_page(table[features[0]], target)
    if len(features) == 2 and not is_measured:
        table = with_standardised(table, features)
        return logistic_page(table[features], table[target.name], options.positive)
    kind, needed = ("is numeric", "one feature") if is_measured else ("is a class", "two features")
    raise ValueError(
        f"{target.name!r} {kind}, so its lesson takes {needed}; got {listed(features) or 'none'}. "
        "Choose with --features."
    )
