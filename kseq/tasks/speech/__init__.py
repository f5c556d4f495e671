"""Speech recognition: `CtcRecognizer`, `AttentionRecognizer` and `Whisper`."""
