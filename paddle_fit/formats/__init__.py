"""One module for each file format, reading and writing it."""
