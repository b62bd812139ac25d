"""One page on how a model does on labelled rows: what is found, and how it is shown."""
