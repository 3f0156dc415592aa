"""Geometry for the pictures that templates draw."""
