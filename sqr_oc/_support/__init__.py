"""What every part needs: checked parameters and vectors, and work in chunks."""
