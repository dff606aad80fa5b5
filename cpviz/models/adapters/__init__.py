"""An adapter for each family of models."""
