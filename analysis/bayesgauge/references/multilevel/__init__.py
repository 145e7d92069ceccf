"""The posterior of a multilevel model, by three integrals, one inside the other.

A funnel has no useful peak. But once its sd is fixed, it has. So the parameters are sorted into:

- *scales* s: the groups' sds, the noise and the like. They are INLA's hyperparameters.
- *locations* l: what all groups share, and so "shared parameters" to a user. They are lme4's
  fixed effects, and any random effects that are crossed with the groups or lie above them.
- *blocks* bⱼ: the random effects of one group, which are independent of the others given s and l.

    Z = ∫ ds ∫ dl g₀(s, l) ∏ⱼ ∫ dbⱼ gⱼ(s, l, bⱼ),    where g is the likelihood times the prior

Each block is integrated by adaptive quadrature, as ``glmer`` does with nAGQ > 1. As in INLA, the
locations get a Laplace fit given the scales, and the scales a grid about their mode. Unlike in
INLA, a fit only chooses nodes, and the answer is a sum of g itself over them. Each fit is made
afresh given the variables outside it, so it does not matter whether the model is centred.

``strategy`` runs the steps in order, and is the place to start. ``structure`` finds the three
sets, and ``blocks``, ``locations`` and ``scales`` fit one each. ``integrand`` is what is left for
the *outer* two integrals, which ``grid`` or ``sampling`` takes. ``audit`` and ``tails`` test what
all these assume, and ``unreached`` bounds what they leave out. Throughout, a *quantity* is a
parameter or a Deterministic to be reported, and a *log mass* is log g with some of the variables
integrated out.
"""
