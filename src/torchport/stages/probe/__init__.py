"""Describes a machine, a root folder, an archive or a disk image as a target."""
