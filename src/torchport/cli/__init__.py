"""One short module for each command. Nothing else prints."""
