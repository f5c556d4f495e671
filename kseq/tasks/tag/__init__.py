"""Tagging each word, and finding entities: `Tagger`."""
