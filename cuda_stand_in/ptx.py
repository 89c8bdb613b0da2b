"""From the text of a PTX module to the table of instructions that `machine.cpp` runs."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

INSTRUCTION = np.dtype(
    [
        *((name, "S8") for name in ("operation", "mode", "type", "source_type")),
        ("offset", "i8"),
        *((name, "i4") for name in ("guard", "guard_value", "flushes", "saturates", "rounding")),
        ("count", "i4"),
        ("operands", "i4", 10),
    ]
)
# The first registers. `_` takes results that nobody wants.
SPECIAL = [
    *("0", "_"),
    *(f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"),
    *("%laneid", "%local", "%shared"),
]
_MOST_PARAMETER_BYTES = 4096

_TYPE = re.compile(r"pred|bf16|[subf](8|16|32|64)")
_TRUE = {"f16": 0x3C00, "bf16": 0x3F80, "f32": 0x3F800000, "u32": 2**32 - 1}  # 1.0, or all bits
_ROUNDINGS = {"rm": 1, "rp": 2, "rz": 3}
# Hints about caches, ordering and accuracy, which mean nothing where one warp runs at a time.
_IGNORED = {"rn", "approx", "full", "uni", "sync", "aligned", "nc", "volatile", "relaxed", "wrap"}
_IGNORED |= {"gpu", "cta", "sys", "v2", "v4", "ftz", "sat", "noftz", *_ROUNDINGS}

_NOTES = re.compile(r"//.*|^\s*\.(loc|file|version|target|address_size|maxntid|pragma)\b.*", re.M)
_VARIABLE = re.compile(
    r"\.(?P<space>shared|global|const|local|param)\s+(?:\.align \d+\s+)?\.(?P<type>\w+)\s+"
    r"(?:\.ptr\s+(?:\.\w+\s+)*?\.align \d+\s+)?(?P<name>[\w$]+)(?:\[(?P<length>\d*)\])?"
    r"(?:\s*=\s*\{?(?P<values>[^;}]*))?"
)
_FUNCTION = re.compile(
    r"\.(?:entry|func)\s*(?:\((?P<result>[^)]*)\))?\s*(?P<name>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?[^{;]*\{"
)
_STATEMENT = re.compile(r"[\s{}]*(?:([\w$]+):(?!:)|(?:@(!?)(\S+)\s+)?([^\s;{}]+)\s*([^;]*);)")
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,\s]+")


class Program(NamedTuple):
    name: str
    code: np.ndarray  # of `INSTRUCTION`
    statements: list[str]  # the text of each, for the message of a fault
    initial: np.ndarray  # each register's first value, which for a constant is its only one
    parameter_count: int
    shared_bytes: int  # without those that the launch adds
    local_bytes: int
    tables: list[np.ndarray]  # the module's own global memory


class _Function(NamedTuple):
    parameters: list[re.Match]  # with the result first, if there is one
    body: str


def _functions_in(text):
    functions = {}
    for head in _FUNCTION.finditer(text):
        depth = 1
        for brace in re.compile("[{}]").finditer(text, head.end()):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                break
        declared = _VARIABLE.finditer(f"{head['result']} {head['parameters']}")
        functions[head["name"]] = _Function(list(declared), text[head.end() : brace.start()])
    return functions


def _bytes_of(variable):
    return int(variable["type"].lstrip("subf")) // 8 * int(variable["length"] or 1)


def _aligned(size):
    return -(-size // 16) * 16


def _number(text):
    """The bits of a literal. Floats are written as theirs, in hexadecimal after 0f or 0d."""
    is_float = text[:2].lower() in ("0f", "0d")
    return int(text[2:], 16) if is_float else int(text.rstrip("U"), 0) % 2**64


@cache
def _decoded(opcode):
    """The fields of `INSTRUCTION` that an opcode such as `atom.global.add.u32` settles."""
    operation, *words = re.sub(r"::\w+", "", opcode).split(".")
    types = [word for word in words if _TYPE.fullmatch(word)]
    modes = [word for word in words if word not in types and word not in _IGNORED]
    if operation == "atom":  # it has two modes, and the second takes the place of a type
        types += [modes.pop()]
    if len(modes) > 1:
        raise NotImplementedError(f"the stand-in cannot run {opcode}")
    rounding = sum(_ROUNDINGS.get(word, 0) for word in words)
    named = operation, *[*modes, ""][:1], *[*types, "", ""][:2]
    return named, ("ftz" in words, "sat" in words, rounding)


class _Frame:
    """The names within one function. Each call is inlined, with a frame of its own."""

    def __init__(self, addresses):
        self.addresses = addresses  # of variables in memory: a register, and an offset from it
        self.registers, self.labels = {}, {}


class _Assembler:
    def __init__(self, text):
        self.functions = _functions_in(text)
        self.rows, self.statements, self.branches = [], [], []
        self.initial, self.shared_by_all = [], {}
        for name in SPECIAL:
            self.shared_by_all[name] = self.new_register()
        self.shared_bytes = self.local_bytes = 0
        self.variables, self.tables = {}, []
        self.declared = [
            x for x in _VARIABLE.finditer(text) if x["space"] in ("shared", "global", "const")
        ]

    def program(self, name):
        kernel = self.functions[name]
        if sum(max(_bytes_of(x), 8) for x in kernel.parameters) > _MOST_PARAMETER_BYTES:
            raise ValueError(f"{name} has more parameters than CUDA takes")
        parameters = {x["name"]: (self.new_register(), 0) for x in kernel.parameters}
        # Shared memory of no stated length is what the launch adds, after all the rest.
        for variable in sorted(self.declared, key=lambda x: x["length"] == ""):
            self.place(variable)
        self.inline(kernel, _Frame(parameters))
        self.emit("exit")
        code = np.array(self.rows, INSTRUCTION)
        for place, frame, label in self.branches:
            code["offset"][place] = frame.labels[label]
        initial = np.array(self.initial, np.uint64)
        sizes = len(parameters), self.shared_bytes, self.local_bytes
        return Program(name, code, self.statements, initial, *sizes, self.tables)

    def new_register(self, value=0):
        self.initial.append(value)
        return len(self.initial) - 1

    def place(self, variable):
        """Find room for one of the module's variables."""
        if variable["space"] == "shared":
            self.variables[variable["name"]] = 0, self.shared_bytes
            self.shared_bytes += _aligned(_bytes_of(variable)) if variable["length"] != "" else 0
            return
        item_bytes = int(variable["type"].lstrip("subf")) // 8
        table = np.zeros(_bytes_of(variable) // item_bytes, f"u{item_bytes}")
        values = [_number(x) for x in _OPERAND.findall(variable["values"] or "")]
        table[: len(values)] = [value % 256**item_bytes for value in values]
        self.tables.append(table)
        self.variables[variable["name"]] = 0, table.ctypes.data

    def register(self, frame, name):
        if name in frame.registers:
            return frame.registers[name]
        name = "32" if name == "WARP_SZ" else name
        if name not in self.shared_by_all and name[0] in "-0123456789":
            self.shared_by_all[name] = self.new_register(_number(name))
        if name in self.shared_by_all:
            return self.shared_by_all[name]
        frame.registers[name] = self.new_register()
        if variable := frame.addresses.get(name) or self.variables.get(name):
            # A variable's name stands for its address, which is worked out at each use.
            address, (base, offset) = frame.registers.pop(name), variable
            self.emit("add.u64", [address, base, self.new_register(offset)])
            return address
        return frame.registers[name]

    def address(self, frame, operand):
        """The register and the offset of an operand such as `[%rd1+8]`."""
        name, _, offset = operand.strip("[ ]").partition("+")
        variable = frame.addresses.get(name) or self.variables.get(name)
        base, start = variable or (self.register(frame, name), 0)
        return base, start + int(offset or "0", 0)

    def emit(self, opcode, operands=(), guard=(0, 0), offset=0, count=None):
        named, flags = _decoded(opcode)
        count = len(operands) if count is None else count
        padded = [*operands, *[0] * (10 - len(operands))]
        self.rows.append((*named, offset, *guard, *flags, count, padded))
        self.statements.append(opcode)

    def inline(self, function, frame):
        for label, negation, predicate, opcode, rest in _STATEMENT.findall(function.body):
            if label:
                frame.labels[label] = len(self.rows)
            elif opcode in (".local", ".param"):
                variable = _VARIABLE.match(f"{opcode} {rest}")
                frame.addresses[variable["name"]] = SPECIAL.index("%local"), self.local_bytes
                self.local_bytes += _aligned(_bytes_of(variable))
            elif opcode[0] != ".":
                guard = (self.register(frame, predicate), not negation) if predicate else (0, 0)
                self.translate(frame, opcode, _OPERAND.findall(rest), guard)
        frame.labels["end"] = len(self.rows)

    def translate(self, frame, opcode, operands, guard):
        """Add the instructions of one statement."""

        def registers(*listed):
            names = (name.strip() for each in listed for name in each.strip("{}").split(","))
            return [self.register(frame, name) for name in names]

        operation, _, rest = opcode.partition(".")
        if operation in ("ld", "st"):
            values, address = operands if operation == "ld" else operands[::-1]
            (base, offset), held = self.address(frame, address), registers(values)
            self.emit(opcode, [base, *held], guard, offset, count=len(held))
        elif operation in ("atom", "red"):
            old, address, *amounts = operands if operation == "atom" else ["_", *operands]
            base, offset = self.address(frame, address)
            self.emit(f"atom.{rest}", [base, *registers(old, *amounts)], guard, offset)
        elif operation in ("bra", "ret"):
            self.branches.append((len(self.rows), frame, operands[0] if operands else "end"))
            self.emit("bra", guard=guard)
        elif operation == "call":
            self.call(frame, operands, guard)
        elif operation == "cvta":
            # Only shared memory has addresses of its own, which count from its start.
            start = "%shared" if "shared" in rest else "0"
            self.emit("sub.u64" if "to." in rest else "add.u64", registers(*operands, start), guard)
        elif operation == "mov" and "{" in operands[0] + operands[1]:
            self.repack(int(rest[1:]), registers(operands[0]), registers(operands[1]), guard)
        elif operation == "set":  # a comparison whose result is a number
            *words, result_type, source_type = rest.split(".")
            holds, (result, *compared) = self.new_register(), registers(*operands)
            self.emit(".".join(["setp", *words, source_type]), [holds, *compared], guard)
            self.emit("selp.b64", [result, self.new_register(_TRUE[result_type]), 0, holds], guard)
        elif operation == "shfl":
            result, _, is_in_range = operands[0].partition("|")
            self.emit(opcode, registers(result, is_in_range or "_", *operands[1:]), guard)
        elif operation in ("bar", "barrier"):
            self.emit("syncwarp" if "warp" in rest else "bar", registers(*operands), guard)
        elif operation not in ("membar", "fence"):
            if any(sign in "".join(operands) for sign in "|!{"):
                raise NotImplementedError(f"the stand-in cannot run {opcode} {operands}")
            self.emit(opcode, registers(*operands), guard)

    def repack(self, bits, targets, sources, guard):
        """Split a register into narrower ones, or join those, the lowest bits first."""
        width = bits // max(len(targets), len(sources))
        whole = self.new_register()
        for place, source in enumerate(sources):
            field = map(self.new_register, (place * width, bits // len(sources)))
            self.emit("bfi.b64", [whole, source, whole, *field], guard)
        for place, target in enumerate(targets):
            self.emit("shr.u64", [target, whole, self.new_register(place * width)], guard)

    def call(self, frame, operands, guard):
        (name,) = (operand for operand in operands if operand[0] != "(")
        if name not in self.functions:  # such as the handler of a failed assertion
            self.emit("trap", guard=guard)
            return
        function = self.functions[name]
        given = re.findall(r"[\w$]+", " ".join(x for x in operands if x != name))
        pairs = zip(function.parameters, given, strict=True)
        inner = _Frame({own["name"]: frame.addresses[argument] for own, argument in pairs})
        if guard[0]:
            self.branches.append((len(self.rows), inner, "end"))
            self.emit("bra", guard=(guard[0], not guard[1]))
        self.inline(function, inner)


def assemble(text, name):
    """The `Program` of the module's kernel of this name."""
    return _Assembler(_NOTES.sub("", text)).program(name)
