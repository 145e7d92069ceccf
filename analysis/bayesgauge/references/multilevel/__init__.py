"""The posterior of a multilevel model, by three integrals, one inside the other.

A funnel has no useful peak. But given the *scales* (the groups' sds and the like; INLA's
hyperparameters), the other parameters do have one. They are the *locations*, which all groups
share (lme4's fixed effects, and any effects that are crossed), and *blocks* of group effects,
which are independent of each other given the rest:

    Z = ∫ ds ∫ dl g₀(s, l) ∏ⱼ ∫ dbⱼ gⱼ(s, l, bⱼ)

Each integral is taken about a Gaussian that is fitted afresh given the outer variables, so it
does not matter whether the model is centred. Unlike in INLA, a fit only places nodes: it never
enters the answer.

``strategy`` runs the steps in order, and is the place to start. ``structure`` finds the three
sets. ``blocks``, ``locations`` and ``scales`` fit one each. ``grid`` and ``sampling`` (from a
``proposal``) are two ways to take the outer two integrals, ``moments`` sums what either finds, and
``audit`` and ``tails`` test what they assume.
"""
