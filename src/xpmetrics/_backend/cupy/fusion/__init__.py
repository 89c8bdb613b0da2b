"""Array code that is put off, and then run as a few generated CUDA kernels.

`namespace` is the Array API over `Deferred` arrays. Each knows the C code for one of its elements,
so elementwise work, views and gathers cost no pass over memory. A pass is made only to reduce or
to store, and every reduction that is waiting over the same shape shares it.
"""
