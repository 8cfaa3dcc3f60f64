"""Loads boards, CPUs, systems and recipes."""
