"""Regression, classification and rates. Each task owns its coding, its loss and its output."""
