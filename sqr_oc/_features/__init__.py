"""The column encoders, and rows as a model trains on them."""
