"""Constituency parsing: `Parser`."""
