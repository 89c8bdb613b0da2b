"""Speed, memory and coverage figures. Run `python -m benchmarks --help` in a checkout."""
