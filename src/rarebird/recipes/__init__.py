"""Ways to turn a few labels into a `Detector`."""
