"""Spreads compiles over other machines, with distcc over SSH."""
