"""Studies of the sampled reference. They need the outside data: set BAYESGAUGE_REFERENCE_DATA."""
