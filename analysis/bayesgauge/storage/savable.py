"""The ``save`` method of results."""

from os import PathLike


class Savable:
    def save(self, path: str | PathLike[str]) -> None:
        """Write a netCDF file that ``bg.load``, ArviZ and xarray open. The write is atomic.

        >>> bg.compare({"flat": bg.BetaBinomial(6, 9)}).save("coin.nc")
        >>> bg.load("coin.nc").best
        'flat'
        """
        from bayesgauge.storage.files import save

        save(self, path)
