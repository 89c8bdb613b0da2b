"""Run the suites and print their tables as Markdown."""

import argparse
import subprocess
import sys
import time
from importlib import import_module

from benchmarks.harness import Settings, correctness, print_header, print_summary

SUITES = (
    "ranking",
    "crossings",
    "shapes",
    "everyday",
    "families",
    "frameworks",
    "training",
    "adapters",
    "loops",
    "retrieval",
    "embeddings",
    "calibrating",
    "tools",
    "intervals",
    "streams",
    "growth",
    "passes",
    "python_time",
    "instructions",
    "jax_traffic",
    "cluster",
    "coverage",
    "command_line",
)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="The exit status is 1 if a value of ours is wrong; a missed target is only shown.",
    )
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"{', '.join(SUITES)} (all)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the large sizes")
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--no-peers", action="store_true", help="time only ours and the floor")
    peers.add_argument(
        "--all-peers", action="store_true", help="also time the peers that lost a like case"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if not arguments.scale > 0:
        parser.error("--scale must be above 0")

    settings = Settings(arguments.scale, not arguments.no_peers, arguments.all_peers)
    print_header(settings.scale)
    for name in arguments.suites or SUITES:
        print(f"\n## {name}", flush=True)
        start = time.perf_counter()
        if name == "command_line":
            run_command_line(settings)
        else:
            import_module(f"benchmarks.{name}").run(settings)
        print(f"\nThe suite took {time.perf_counter() - start:.0f} s.", flush=True)
    return print_summary()


def run_command_line(settings: Settings) -> None:
    if not (settings.has_peer("sklearn") and settings.has_peer("pandas")):
        print("\nNot run: it needs its peers, pandas and scikit-learn.")
        return
    print(flush=True)
    # It measures the peak memory of its children, which would start at this process's.
    command = [sys.executable, "-m", "benchmarks.command_line", "--repeats", "1"]
    finished = subprocess.run([*command, "--rows", str(settings.scaled(10_000_000))])
    correctness(finished.returncode == 0)


if __name__ == "__main__":
    sys.exit(main())
