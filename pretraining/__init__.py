"""The scripts that make the pretrained forecaster which comes with kseq."""
