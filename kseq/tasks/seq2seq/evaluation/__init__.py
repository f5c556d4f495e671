"""Text scores, and the diagnosis of a bias toward short outputs."""
