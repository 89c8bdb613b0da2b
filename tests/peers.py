"""Inputs, and the values that other libraries give for them, from the folder of public data."""

import json

import numpy as np


def peer_case(reference_data, family, name, values_of=None):
    folder = reference_data / "peers"
    values = json.loads((folder / f"{family}.json").read_bytes())
    with np.load(folder / f"{family}.npz") as file:
        arrays = {key.split("/")[1]: file[key] for key in file if key.startswith(f"{name}/")}
    return arrays, values.get("cases", values)[values_of or name]
