"""Bracketed trees, and their encoding as sequences."""
