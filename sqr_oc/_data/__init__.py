"""From frames to cells, columns and features; targets; splits."""
