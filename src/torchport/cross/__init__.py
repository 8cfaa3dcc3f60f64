"""Compiling for another machine, and running the result."""
