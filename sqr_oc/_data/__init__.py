"""From frames to cells and a `Dataset`; what each column holds; splits."""
