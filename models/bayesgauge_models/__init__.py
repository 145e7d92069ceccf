"""The models of bayesgauge: priors, densities, PyMC declarations and closed forms.

Import them from ``bayesgauge``. The modules of this package are not public.
"""

from bayesgauge_models.core.caches import give_pytensor_a_folder

give_pytensor_a_folder()
