"""Checks of what a process has imported or started need a process of their own."""

import os
import subprocess
import sys
import textwrap


def printed_by(code, **environment):
    """Run `code` after importing `sys`, `np` and `xm`. It must succeed without a word on stderr."""
    program = "import sys, numpy as np, xpmetrics as xm\n" + textwrap.dedent(code)
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,  # only to end a deadlock
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
