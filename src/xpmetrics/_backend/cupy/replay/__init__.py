"""Working a call out once: what it asks of the device is recorded, and replayed for the next.

`device` is the one way from the generated kernels' code to CuPy. A `Recorder` turns those requests
into `steps`, and `recordings` finds them again by the key of a call.
"""
