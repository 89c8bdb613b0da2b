"""Turning blocks of vectors into tiles of scores, for the tools of embeddings and for clusters."""
