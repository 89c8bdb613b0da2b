"""Two sums along the last axis that plain folds would do with far more reading or arithmetic."""

from xpmetrics._backend.cupy.fusion.c_code import FLOAT, c_type
from xpmetrics._backend.cupy.fusion.deferred import Deferred, Reduction
from xpmetrics._backend.cupy.fusion.elementwise import from_code
from xpmetrics._backend.cupy.fusion.folds import join_parts, walk
from xpmetrics._backend.cupy.fusion.kernel import Kernel
from xpmetrics._backend.cupy.replay import device
from xpmetrics._backend.standard import NativeArray


def _over_warp(kernel: Kernel, join: str, code: str) -> str:
    """The name of a float64 value of each lane, folded over those that share a part."""
    name = kernel.variable("double", "0")
    folded = f"warp_fold<double, {join}>({code}, lane)" if kernel.grid.by_warp else code
    kernel.after.append(f"{name} = {folded};")
    return name


def sum_of_logs(x: Deferred) -> Deferred:
    """Sum the logarithms of float64 values from 2**-52 to 1: `(..., n)` gives `(..., 1)`.

    As log(a) + log(b) = log(a * b), each thread multiplies its values and takes one logarithm.
    """
    grid = walk(x, x.ndim - 1)

    def sink(kernel: Kernel) -> list[NativeArray]:
        out = device.allocate(grid.partial_shape, FLOAT)
        product = kernel.variable("Product", "{}")
        kernel.body.append(f"if (live) multiply({product}, {kernel.value(x, kernel.at)});")
        kernel.after_pack.append(f"rescale({product});")
        kernel.store_for_part(out, _over_warp(kernel, "add", f"logarithm({product})"))
        return [out]

    partials = Reduction(grid, sink, x).result(grid.partial_shape, FLOAT)
    return join_parts("add", partials, grid)


def softmax_rivals(logits: Deferred, is_rival: Deferred) -> tuple[Deferred, Deferred]:
    """`Backend.softmax_rivals` in one read of the logits. The last axis of both results stays."""
    grid = walk(logits, logits.ndim - 1)

    def sink(kernel: Kernel) -> list[NativeArray]:
        tops, totals = (device.allocate(grid.partial_shape, FLOAT) for _ in range(2))
        powers = kernel.variable(f"Powers<{c_type(logits.dtype)}>", "{}")
        logit, counts = (kernel.value(x, kernel.at) for x in (logits, is_rival))
        kernel.body.append(f"if (live) add_power({powers}, {logit}, {counts});")
        top = _over_warp(kernel, "maximum", f"{powers}.top")
        below_top = f"{powers}.total * power_below({powers}.shift, {top})"
        kernel.store_for_part(tops, top)
        kernel.store_for_part(totals, _over_warp(kernel, "add", below_top))
        return [tops, totals]

    reduction = Reduction(grid, sink, logits, is_rival)
    tops, totals = (reduction.result(grid.partial_shape, FLOAT, place) for place in range(2))
    if grid.parts == 1:
        return tops, totals
    top = join_parts("maximum", tops, grid)
    totals = from_code("{0} * power_below({1}, {2})", FLOAT, totals, tops, top)
    return top, join_parts("add", totals, grid)
