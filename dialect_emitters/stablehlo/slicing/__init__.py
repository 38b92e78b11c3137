"""Accesses as slices."""
