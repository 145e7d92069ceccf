"""What the regressions are made of: a basis, priors, a link and a well-scaled frame."""
