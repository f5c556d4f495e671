"""The audio input and the transcripts of the recognisers. Nothing here imports Keras."""
