"""What a forecaster returns: forecasts, explanations, anomalies, named glitches and plots."""
