"""What XLA's GPU compiler makes of a function for an H100, on a machine that needs no GPU.

These are counts from the optimised program, not times. They need `jax-cuda13-plugin` and
`jax-cuda13-pjrt` of JAX's own version, and no other CUDA package.
"""

import math
import re
import tempfile
from collections.abc import Callable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple

PLUGIN = "jax-cuda13-plugin"

_CARD = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "memory_bandwidth": 3_352_320_000_000,
    "device_memory_size": 85 * 10**9,
    "l2_cache_size": 50 << 20,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_core_limit": 1 << 16,
    "registers_per_block_limit": 1 << 16,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 65535,
    "block_dim_limit_z": 65535,
    "cub_version": '"3.1.2"',  # the one whose scratch sizes the plugin of JAX 0.10 knows
    "cuda_compute_capability": "{ major: 9 }",
}
# The operations that only name memory, and launch nothing.
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
_COMPUTATION = re.compile(r"^(ENTRY|%\S+) [^\n]*\n(.*?)^}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(
    r"\s+(?:ROOT )?%(?P<name>\S+) = (?P<shape>.*?) (?P<operation>[a-z][\w-]*)"
    r"\((?P<operands>.*?)\)(?:, (?P<attributes>.*))?$"
)
_ARRAY = re.compile(r"(?:pred|[a-z]+(?P<bits>\d+)\w*)\[(?P<lengths>[\d,]*)\]")


class Argument(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


class Counts(NamedTuple):
    moved: int  # the bytes of each kernel's operands and results, outside the sorts
    held: int  # the peak of memory beyond the arguments, in bytes
    kernels: int  # outside the sorts
    sorts: list[str]  # "radix" or "bitonic", with the types that are sorted


def why_unavailable() -> str | None:
    """The reason that `count` cannot run here, or None if it can."""
    try:
        if version(PLUGIN) != version("jax"):
            return f"{PLUGIN} is not of JAX's own version"
    except PackageNotFoundError:
        return f"it needs JAX, and {PLUGIN} of the same version"
    return None


def set_up_process() -> None:
    """Give JAX the settings that the counts assume. They last, so call this in a fresh process."""
    import jax

    jax.config.update("jax_platforms", "cpu")  # a real card, if there is one, is left alone
    jax.config.update("jax_disable_most_optimizations", False)
    jax.config.update("jax_enable_compilation_cache", False)  # a cached program is not dumped
    jax.config.update("jax_enable_x64", False)


def count(function: Callable[..., Any], *arguments: Argument) -> Counts:
    """Compile `jax.jit(function)` for an H100, and count what the program does."""
    import jax

    shapes = [jax.ShapeDtypeStruct(*each, sharding=_card()) for each in arguments]
    with tempfile.TemporaryDirectory() as folder:
        options = {"xla_gpu_autotune_level": "0", "xla_dump_to": folder}
        try:
            jax.jit(function).lower(*shapes).compile(options)
        except jax.errors.JaxRuntimeError as error:
            # The last step of compiling a radix sort asks the card, after the program is dumped.
            if "cudaErrorInvalidDevice" not in str(error):
                raise
        program, memory = (
            next(Path(folder).glob(f"*gpu_after_optimizations{ending}")).read_text()
            for ending in (".txt", "-memory-usage-report.txt")
        )
    moved, kernels, sorts = _count_computation(dict(_COMPUTATION.findall(program)), "ENTRY")
    given = sum(math.prod(x.shape) * x.dtype.itemsize for x in shapes)
    total = int(re.findall(r"Total bytes: (\d+)", memory)[0])
    return Counts(moved, total - given, kernels, sorts)


def _count_computation(bodies: dict[str, str], name: str) -> tuple[int, int, list[str]]:
    """The bytes moved, the kernels and the sorts of one of a program's computations."""
    sizes: dict[str, int] = {}
    moved, kernels, sorts = 0, 0, []
    for line in filter(None, map(_INSTRUCTION.match, bodies[name].splitlines())):
        operation, attributes = line["operation"], line["attributes"] or ""
        written = sizes[line["name"]] = _bytes_of(line["shape"])
        if operation in _FREE:
            continue
        called = re.findall(r"(?:calls|body)=(%[\w.-]+)", attributes)
        body = bodies[called[0]] if called else ""
        types = re.findall(r"(\w+)\[", line["shape"])
        if operation == "while":
            known = re.search(r'"known_trip_count":{"n":"(\d+)"', attributes)
            trips = int(known[1]) if known else 1
            moved_each, kernels_each, sorts_within = _count_computation(bodies, called[0])
            moved += trips * moved_each
            kernels += trips * kernels_each
            sorts += sorts_within
        elif "cub_sort" in attributes:
            sorts.append("radix " + "+".join(types[:-1]))  # the last result is scratch memory
        elif operation == "sort" or " sort(" in body:
            sorts.append("bitonic " + "+".join(types))
        else:
            operands = set(re.findall(r"%([\w.-]+)", line["operands"]))
            read = [sizes.get(operand, 0) for operand in operands]
            if _only_picks(body):
                read = [min(size, 8 * written) for size in read]
            moved += written + sum(read)
            kernels += 1
    return moved, kernels, sorts


def _only_picks(body: str) -> bool:
    """Whether a kernel is taken to read just the elements that it picks, not its whole operands.

    This also holds of a scatter that looks up a table, whose reads are therefore undercounted.
    """
    return bool(re.search(r" (gather|dynamic-slice|slice)\(", body)) and " reduce" not in body


def _bytes_of(shape: str) -> int:
    """The size of an array or a tuple of them, from XLA's text for it, such as `f32[8,100]`."""
    total = 0
    for array in _ARRAY.finditer(shape):
        lengths = map(int, re.findall(r"\d+", array["lengths"]))
        total += int(array["bits"] or 8) // 8 * math.prod(lengths)
    return total


@cache
def _card() -> Any:
    """A sharding that places arrays on an H100 that is only described."""
    import jax
    from jax.experimental import topologies

    limits = " ".join(f"{name}: {value}" for name, value in _CARD.items())
    config = (
        f'gpu_device_info {{ {limits} }} platform_name: "CUDA" runtime_version {{ major: 13 }} '
        'device_description_str: "NVIDIA H100 80GB HBM3" dnn_version_info { major: 9 minor: 12 }'
    )
    jax.devices()  # loads the plugin
    found = topologies.get_topology_desc("h100", "cuda", target_config=config, topology="1x1x1")
    return jax.sharding.SingleDeviceSharding(found.devices[0])
