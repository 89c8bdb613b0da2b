"""Metrics of detectors and verifiers: error rates, costs and likelihood ratios."""
