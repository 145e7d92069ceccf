"""What a result was made with."""

import platform
from importlib.metadata import version

from bayesgauge import __version__

_PACKAGES = ("pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy")


def versions() -> dict[str, str]:
    ours = {"bayesgauge": __version__, "python": platform.python_version()}
    return ours | {package: version(package) for package in _PACKAGES}
