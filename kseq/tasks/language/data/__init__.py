"""The training batches of a language model, and its suggestions."""
