"""The cache folder: records in it, which files there are ours, and keeping it small."""
