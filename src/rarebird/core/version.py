"""The release number, which models and reports record."""

__version__ = "0.1.0"
