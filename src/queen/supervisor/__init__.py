"""A supervisor for the workers of a Queen broker."""

__version__ = "0.2.0"
