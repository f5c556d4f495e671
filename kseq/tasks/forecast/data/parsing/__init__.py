"""Reads a table's columns, and parses their cells as numbers, times and labels."""
