"""What a fitted model can be asked afterwards: explanations, drift tests and the report."""
