"""Time series forecasting: `Forecaster`."""
