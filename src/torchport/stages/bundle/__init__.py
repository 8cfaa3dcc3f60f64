"""Lays out a bundle."""
