"""`cupy.ndarray`: a NumPy array that refuses what CuPy refuses."""

import operator
import sys
from functools import partial, partialmethod

import numpy as np

from cupy_emulator.devices import Device, require_current
from cupy_emulator.meter import meters, owner_of

_SORTS = ("sort", "argsort")
_LOOKUPS = ("take", "take_along_axis", "searchsorted", "getitem")
_WAITS = ("nonzero", "flatnonzero", "unique", "bincount")


class ndarray:
    __array_ufunc__ = None
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, host):
        self.host, self.device = np.asarray(host), Device()

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides", "flags"):
            return getattr(self.host, name)
        if name in ("astype", "copy", "ravel", "reshape", "transpose", "view", "sum", "min", "max"):
            return partial(call, getattr(np.ndarray, name), self)
        raise AttributeError(f"the emulated cupy.ndarray has no {name!r}")

    def get(self):
        for meter in meters:
            meter.waits += 1
            meter.fetched += self.size if self.ndim else 0
        return self.host.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def sort(self):
        if not self.flags.c_contiguous:
            raise NotImplementedError("CuPy sorts only contiguous arrays in place")
        call(np.ndarray.sort, self)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("CuPy refuses an implicit copy to the host")

    def __array_function__(self, function, types, arguments, keywords):
        return getattr(sys.modules["cupy"], function.__name__)(*arguments, **keywords)

    def __dlpack__(self, *, stream=None, **keywords):
        return self.host.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.host.__dlpack_device__()

    def __len__(self):
        return len(self.host)

    def __getitem__(self, index):
        with self.device:  # a view needs no launch, and stays where it is
            return call(operator.getitem, self, index)

    def __setitem__(self, index, value):
        call(operator.setitem, self, index, value)

    def __pos__(self):
        return call(operator.pos, self)

    @property
    def mT(self):
        return call(np.matrix_transpose, self)

    T = mT  # as for matrices

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return f"emulated {self.host!r}"

    def _operate(self, function, *others, reflected=False):
        if any(getattr(x, "__array_ufunc__", 0) is None and type(x) is not ndarray for x in others):
            return NotImplemented
        return call(function, *others, self) if reflected else call(function, self, *others)


_REFLECTED = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
for _name in f"{_REFLECTED} eq ne lt le gt ge neg invert abs".split():
    _operate = partial(partialmethod, ndarray._operate, getattr(operator, f"__{_name}__"))
    setattr(ndarray, f"__{_name}__", _operate())
    if _name in _REFLECTED.split():
        setattr(ndarray, f"__r{_name}__", _operate(reflected=True))


def call(function, *arguments, **keywords):
    """NumPy's function in the place of CuPy's."""
    read, written, name = [], [], function.__name__

    def to_numpy(x):
        if type(x) in (tuple, list):
            return type(x)(map(to_numpy, x))
        if isinstance(x, ndarray):
            require_current(x.device)
            read.append(x.host)
            return x.host
        if (
            hasattr(x, "shape")
            and hasattr(x, "dtype")
            and not isinstance(x, np.generic | type | np.dtype)
        ):
            raise TypeError(f"CuPy's {name} takes no {type(x).__name__}")
        return x

    def to_device(x):
        if type(x) in (tuple, list):
            return type(x)(map(to_device, x))
        if not isinstance(x, np.ndarray | np.generic):
            return x
        written.append(np.asarray(x))
        return ndarray(written[-1])

    arguments = to_numpy(arguments)
    if name in _SORTS and read[0].dtype.name == "bfloat16":
        raise NotImplementedError("CuPy cannot sort bfloat16")
    with np.errstate(all="ignore"):
        found = function(*arguments, **{key: to_numpy(x) for key, x in keywords.items()})
    result = to_device(found)
    for meter in meters:
        _count(meter, name, read, written, changes_in_place=found is None)
    return result


def _count(meter, name, read, written, changes_in_place):
    inputs = {id(owner_of(x)) for x in read}
    fresh = [x for x in written if id(owner_of(x)) not in inputs]
    if name in _SORTS:
        meter.sort(read[0], with_order=name == "argsort")
    elif name == "getitem" and len(read) == 1:
        return  # in CuPy, even one element is a view
    elif (fresh or changes_in_place) and name != "empty":
        if name in _LOOKUPS and read[0].size > written[0].size:
            read[0] = written[0]  # only the elements that are looked up
        meter.launch(sum(map(_stored_bytes, read + fresh)))
    meter.waits += name in _WAITS
    for x in fresh:
        meter.allocate(owner_of(x))


def _stored_bytes(x):
    """A broadcast axis is read once."""
    return x[(*(slice(None if stride else 1) for stride in x.strides), ...)].nbytes
