"""Each kernel writes to `out` alone, in a way of its own. Prints what a dry run makes of them."""

import json

import triton
import triton.language as tl
from tritondoctor.probes.dry.writes import written_by


@triton.jit
def _row_of(base, rows):
    return base + tl.load(rows)


@triton.jit
def _copy(source, target):
    tl.store(target, tl.load(source))


@triton.jit
def by_loaded_index(out, rows):
    place = out
    place += tl.load(rows) if rows is not None else 0
    tl.store(place, tl.zeros((), rows.dtype.element_ty))


@triton.jit
def by_keyword(out, source):
    tl.store(value=tl.load(source), pointer=out)


@triton.jit
def by_method(out, source):
    (out + 1).atomic_add(tl.load(source))


@triton.jit
def by_block_pointer(out, source):
    block = tl.make_block_ptr(out, (4,), (1,), (0,), (4,), (0,))
    tl.store(tl.advance(block, (4,)), tl.load(source))


@triton.jit
def by_descriptor(out, source):
    described = tl.make_tensor_descriptor(out, [8, 8], [8, 1], [8, 8])
    described.store([0, 0], source.load([0, 0]))


@triton.jit
def by_helper(out, source):
    _copy(source, target=out)


@triton.jit
def by_a_helpers_address(out, rows):
    tl.store(_row_of(out, rows), 1)


@triton.jit
def by_a_given_function(out, source, WRITE: tl.constexpr):
    WRITE(out, tl.load(source))


@triton.jit
def by_assembly(out, source):
    value = tl.load(source)
    tl.inline_asm_elementwise("st.global.b32 [$1], $2;", "=r,l,r", [out, value], tl.int32, False, 1)


kernels = {name: value for name, value in dict(globals()).items() if name.startswith("by_")}
print(json.dumps({name: sorted(written_by(one) - {"WRITE"}) for name, one in kernels.items()}))
