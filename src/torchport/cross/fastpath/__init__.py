"""Precompiled headers and batches, and the check that they leave meaning alone."""
