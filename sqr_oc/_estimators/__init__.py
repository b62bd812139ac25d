"""The estimators. Each only wires together the parts that come before this package."""
