"""Tables, targets, weights, levels and parameters, turned into checked float arrays."""
