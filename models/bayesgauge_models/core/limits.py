"""The largest inputs accepted. Each is checked before the memory for it is asked for."""

MAX_WEIGHTS = 500
MAX_DEGREE = 20
MAX_LEVELS = 100
MAX_ROWS = 10_000_000
MAX_DESIGN_CELLS = 100_000_000
MAX_DRAWN_VALUES = 200_000_000
MAX_CHAINS = 1_000
MAX_GRID_SIDE = 1_000
MAX_PYMC_PARAMETERS = 30
MAX_MULTILEVEL_PARAMETERS = 2_048
MAX_REPORTED_PARAMETERS = 4_200  # with Deterministics: their covariance takes 140 MB
MAX_FILE_BYTES = 2_000_000_000


def require_at_most(what: str, count: int, limit: int, remedy: str) -> None:
    if count > limit:
        raise ValueError(f"{count:,} {what} is over the limit of {limit:,}. {remedy}")


def require_design_fits(rows: int, weights: int) -> None:
    require_at_most("weights", weights, MAX_WEIGHTS, "Use fewer features.")
    require_at_most("rows", rows, MAX_ROWS, "Use a sample of the rows.")
    require_at_most(
        "cells (rows x weights)", rows * weights, MAX_DESIGN_CELLS, "Use fewer rows or features."
    )


def require_draws_fit(draws: int, chains: int, parameters: int) -> None:
    require_at_most("chains", chains, MAX_CHAINS, "Ask for fewer chains.")
    require_at_most(
        "values (chains x draws x parameters)",
        chains * draws * parameters,
        MAX_DRAWN_VALUES,
        "Ask for fewer draws.",
    )
