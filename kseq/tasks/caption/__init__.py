"""Image captioning: `Captioner`."""
