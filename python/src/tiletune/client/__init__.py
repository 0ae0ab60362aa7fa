"""The one way from Python to a daemon."""
