"""The steps of the pipeline. Each takes and returns records, and none imports another."""
