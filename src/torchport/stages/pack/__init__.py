"""Packs prefixes as wheels or as an SDK."""
