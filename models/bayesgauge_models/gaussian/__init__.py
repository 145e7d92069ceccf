"""The exact posterior of a regression with Gaussian noise, and least squares."""
