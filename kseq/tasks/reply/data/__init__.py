"""Conversations, the list of replies, and training batches."""
