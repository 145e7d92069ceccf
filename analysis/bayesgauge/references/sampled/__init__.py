"""The posterior of any differentiable model, from many independent Markov chains.

The spread between the chains gives each mean and sd its standard error. But chains that agree
prove little, so the rest of the work is looking for what they may all have missed.

``kernel`` is the compiled transition, and ``chains`` runs it. ``warm_up`` tunes it, with a
``metric`` and with ``joint_moves`` of a scale and its effects. ``search`` looks for other peaks.
``run`` collects the draws of one peak, and ``pooling`` joins the peaks. ``identities``, ``tails``
and ``unseen`` test the result, and ``strategy`` decides when to stop.
"""
