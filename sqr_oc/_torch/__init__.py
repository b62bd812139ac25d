"""The one training loop and what it needs. Only fitting imports this package, and torch."""
