"""The posterior of a multilevel model, integrated in three nested stages.

A funnel has no useful peak. But given the *scales* (the groups' sds and the like), the other
parameters do have one. They are the *locations*, which all groups share, and *blocks* of group
effects, which are independent of each other given the rest:

    Z = ∫ ds ∫ dl g₀(s, l) ∏ⱼ ∫ dbⱼ gⱼ(s, l, bⱼ)

Each integral is taken about a Gaussian that is fitted afresh given the outer variables, so it
does not matter whether the model is centred. A fit only places nodes: it never enters the answer.

``structure`` finds the three sets. ``blocks``, ``locations`` and ``scales`` fit one stage each.
``grid`` and ``sampling`` (from a ``proposal``) are two ways to take the outer integrals,
``audit`` tests what they assume, and ``strategy`` runs it all.
"""
