"""The version of ixir."""

__version__ = "0.1.0"
