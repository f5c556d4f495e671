"""What the commands read and write for each task."""
