"""The version of ixir."""

__version__ = "0.2.0"
