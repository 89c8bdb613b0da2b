"""The metrics: options, a plan and a formula each. Nothing here knows the backend."""
