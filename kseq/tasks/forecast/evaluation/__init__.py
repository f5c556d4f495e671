"""Backtests, and their HTML report."""
