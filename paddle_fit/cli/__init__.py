"""Flags in, a command called, its report shown. Nothing else happens here."""
