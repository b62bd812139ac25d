"""The model protocol, and each model as plain NumPy arrays. Nothing here imports torch."""
