"""The one seam by which results reach ``storage`` and ``reports``, which lie above them."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Path = str | PathLike[str]


class Savable:
    def save(self, path: Path) -> None:
        """Write a netCDF file that ``bg.load``, ArviZ and xarray open. The write is atomic.

        >>> bg.compare({"flat": bg.BetaBinomial(6, 9)}).save("coin.nc")
        >>> bg.load("coin.nc").best
        'flat'
        """
        save(self, path)

    def to_html(self, path: Path) -> None:
        """Write a report as one file that opens offline.

        >>> bg.compare({"flat": bg.BetaBinomial(6, 9)}).to_html("comparison.html")
        """
        from bayesgauge.reports import pages

        pages.write_page(self, path)


def save(result: object, path: Path) -> None:
    from bayesgauge.storage import files

    files.save(result, path)


def load(path: Path) -> Any:
    from bayesgauge.storage import files

    return files.load(path)


def plot(result: object, ax: Axes | None, **options: str | None) -> Axes:
    from bayesgauge.reports.diagnostic_plots import plot_result

    return plot_result(result, ax, **options)
