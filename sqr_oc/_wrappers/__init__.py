"""What sees through Pipelines, searches and other models."""
