"""Processes, files, locks and the cache."""
