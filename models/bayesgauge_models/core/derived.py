"""Functions of a model's parameters that ``var_names`` may ask for, such as Deterministics."""

import numpy as np

from bayesgauge_models.core.layout import Layout, Variable


class Derived:
    """As it stands, there are none. A front end that has some writes ``layout`` and ``values``."""

    @property
    def layout(self) -> Layout:
        return Layout(())

    @property
    def names(self) -> list[str]:
        return list(self.layout.columns)

    @property
    def random_names(self) -> list[str]:
        """What the model writes with each draw, but which is no function of the parameters."""
        return []

    @property
    def with_jumps(self) -> list[str]:
        """Those that may have a jump or a corner, which defeats quadrature."""
        return self.names

    def variables(self, names: tuple[str, ...]) -> tuple[Variable, ...]:
        """Return the dimensions and labels of some of them."""
        return tuple(self.layout[name] for name in names)

    def values(self, unconstrained: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        """Map (..., size) to the elements of those variables, in turn."""
        return unconstrained[..., :0]
