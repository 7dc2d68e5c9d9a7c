"""Naming the one object in each chip, where some classes have very few examples."""
