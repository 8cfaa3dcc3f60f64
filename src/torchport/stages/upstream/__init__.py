"""Runs PyTorch's own tests on finished wheels."""
