"""Choosing a reply from a list: `Replier`."""
