"""Forecasts for episodes under way, and their check against what then happened."""
