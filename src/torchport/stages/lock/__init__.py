"""From a target and a request to a lock."""
