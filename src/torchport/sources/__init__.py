"""Finds and downloads inputs by name and hash."""
