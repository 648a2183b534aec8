"""Fuzz targets for everything that parses untrusted bytes. See docs/fuzzing.md."""
