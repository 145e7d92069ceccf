"""What the regressions are made of: a basis, priors and a well-scaled frame."""
