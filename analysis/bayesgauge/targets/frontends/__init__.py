"""One file for each kind of model that users bring. The built-in ones are in bayesgauge_models."""
