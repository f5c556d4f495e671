"""The steps from a user's examples to padded training batches."""
