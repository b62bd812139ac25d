"""torch plumbing: an isolated context, a batched linear layer, and the optimiser."""
