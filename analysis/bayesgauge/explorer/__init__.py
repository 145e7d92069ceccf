"""An interactive page on logistic regression with two weights."""
