"""Optional dependencies."""

from importlib import import_module
from typing import Any


def require_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ImportError(
            f"This needs {module}, which is not installed. Install bayesgauge's {extra!r} extra: "
            f'in a clone, pip install ".[{extra}]"; or simply pip install {module}.'
        ) from None
