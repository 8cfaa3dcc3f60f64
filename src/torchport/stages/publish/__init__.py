"""Turns the folders of finished builds into a static site."""
