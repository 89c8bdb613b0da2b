"""Metrics of embeddings, whose scores are made a tile at a time and never all held."""
