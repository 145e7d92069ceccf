"""What a model is to the analysis, and the checks of arguments that both sides use."""
