"""What programs commonly do on the way to their kernels."""

import copy
import io
import subprocess
import threading

import torch
import triton
import triton.language as tl
from torch._inductor.runtime.benchmarking import benchmarker
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton._C.libtriton import nvidia

DEVICE = torch.device("cuda", torch.cuda.current_device())
assert torch.cuda.is_available() and torch.device(0) == DEVICE and isinstance(DEVICE, torch.device)
BLOCK = 256 if torch.cuda.get_device_capability() >= (8, 0) else 32


def kernel(source, target, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at) * 2)


double = triton.jit(kernel)


def doubled(x):
    assert x.is_cuda and x.device == DEVICE
    with torch.cuda.device(x.device):
        result = x.new_empty(x.shape, device=x.device)
        double[(1,)](x, result, BLOCK=BLOCK)
    return result


class Double(torch.autograd.Function):
    forward = staticmethod(lambda _, x: doubled(x))
    backward = staticmethod(lambda _, gradient: doubled(gradient.double()).to(gradient.dtype))


@torch.library.custom_op("test::double", mutates_args=(), device_types="cuda")
def operator(x: torch.Tensor, place: torch.device | None = None) -> torch.Tensor:
    return doubled(x)


torch.cuda.manual_seed_all(0)
model = torch.nn.Sequential(torch.nn.Linear(256, 256, device="cuda"), torch.nn.ReLU()).to(DEVICE)
optimiser = torch.optim.AdamW(model.cuda().parameters())
batch = torch.rand(4, 256, generator=torch.Generator("cuda"), device="cuda")
with torch.autocast("cuda", torch.bfloat16):
    assert torch.is_autocast_enabled(device_type="cuda")
    loss = torch.compile(lambda x: Double.apply(model(x)))(batch.to("cuda:0", non_blocking=True))
loss.float().sum().backward()
optimiser.step()
operator(torch.ones(256, dtype=torch.int32).cuda())
assert triton.testing.do_bench(lambda: doubled(batch.half())) > 0
assert benchmarker.benchmark_gpu(lambda: doubled(batch.half())) > 0
assert benchmarker.benchmark(doubled, (batch.half(),), {}) > 0
assert torch.autograd.gradcheck(Double.apply, batch.double().requires_grad_(), fast_mode=True)
thread = threading.Thread(target=lambda: doubled(torch.ones(256, device=0, dtype=torch.int8)))
thread.start()
thread.join()
event = torch.cuda.Event(enable_timing=True)
event.record(torch.cuda.current_stream())
torch.cuda.synchronize()
batch.cpu().numpy()

torch.set_autocast_dtype("cuda", torch.bfloat16)
torch.set_autocast_enabled(True)
assert (batch @ batch.T).dtype == torch.bfloat16
torch.set_autocast_dtype(dtype=torch.float16, device_type="cuda")
assert (batch @ batch.T).dtype == torch.float16
torch.set_autocast_enabled("cuda", enabled=False)
assert (batch @ batch.T).dtype == torch.float32
assert torch.fx.symbolic_trace(model)(torch.nn.LazyLinear(256).cuda()(batch)).is_cuda

# Each tensor knows where it is.
assert torch.ones(1).type_as(other=batch).is_cuda and torch.tensor(data=batch).is_cuda
assert not torch.ones(1).is_cuda and not (batch.cpu() + 1).is_cuda and batch.is_cuda
assert not torch.nn.Linear(2, 2).weight.is_cuda and model[0].weight.grad.is_cuda
assert torch.ones(2).to(batch).is_cuda and (batch * torch.tensor(2)).is_cuda
assert not torch.from_numpy(batch.cpu().numpy()).is_cuda
assert batch.type(torch.cuda.HalfTensor).type() == "torch.cuda.HalfTensor"
assert isinstance(torch.cuda.FloatTensor(2), torch.cuda.FloatTensor)
with torch.device("cuda"):
    assert torch.ones(2).is_cuda and torch.get_default_device().type == "cuda"
torch.set_default_tensor_type(torch.cuda.HalfTensor)
assert torch.ones(2).type() == "torch.cuda.HalfTensor"
torch.set_default_tensor_type("torch.FloatTensor")
assert torch.ones(2).type() == "torch.FloatTensor"
with torch.device("meta"):
    assert torch.ones(2).is_meta
saved = io.BytesIO()
torch.save(batch, saved)
saved.seek(0)
assert torch.load(saved, map_location="cuda").is_cuda
saved.seek(0)
host = torch.load(saved, map_location="cpu")
assert not copy.deepcopy(host)[[0, 1]].is_cuda and not torch.where(host > 0, 1.0, 0.0).is_cuda
assert not torch.nn.functional.one_hot(host[0].long()).is_cuda and batch[[0, 1]].is_cuda
assert not copy.deepcopy(model).to("cpu")[0].weight.is_cuda and model[0].weight.is_cuda
assert host.pin_memory()[1].is_pinned() and not host.is_pinned()
assert torch.empty(1, pin_memory=True).is_pinned() and not host.pin_memory().cuda().is_pinned()
assert torch.cuda.current_stream() == torch.cuda.default_stream() != torch.cuda.Stream()
with torch.autograd.forward_ad.dual_level(), sdpa_kernel(SDPBackend.MATH):
    dual = torch.autograd.forward_ad.make_dual(batch.clone().requires_grad_(), batch)[None, None]
    torch.nn.functional.scaled_dot_product_attention(dual, dual, dual).sum().backward()

weight = torch.nn.Parameter(torch.ones(4, device="cuda"))
weight.data /= 10
marked = type("Marked", (torch.Tensor,), {})
assert type(marked(batch) + 1) is marked

# Lengths are computed, and large products are not.
assert torch.tensor([3, 4], device="cuda").cumsum(0).tolist() == [3, 7]
assert torch.randint(5, 6, (1 << 21,), device="cuda").sum().item() == 5 << 21
assert torch.arange(3, device="cuda").histc(2, 0, 4).tolist() == [2, 1]
large = torch.randn(1 << 16, 1 << 14, device="cuda", dtype=torch.float16)
assert (large.T @ large).shape == (1 << 14, 1 << 14)
assert torch.mm(batch.half(), batch.half().T, out_dtype=torch.float32).dtype == torch.float32

graph = torch.cuda.graphs.CUDAGraph()
with torch.cuda.graph(graph), torch.random.fork_rng(devices=[0]):
    torch.optim.AdamW(model.parameters(), capturable=True).step()
graph.replay()
with torch.cuda.use_mem_pool(torch.cuda.MemPool()), torch.autograd.profiler.emit_nvtx():
    torch.Event(enable_timing=True).record(torch.Stream("cuda"))
assert isinstance(torch.cuda.current_stream(), torch.Stream)
torch.backends.cuda.preferred_blas_library("cublaslt")
torch.cuda.default_generators[0].graphsafe_get_state().manual_seed(1)
seed, offset = torch.cuda.default_generators[0].get_state().view(torch.int64)
assert torch.cuda.device(0).idx == torch._C._cuda_getCurrentRawStream(0) == 0
assert len(triton.testing.do_bench(fn=lambda: None, return_mode="all")) == 1
assert len(triton.testing.do_bench(lambda: None, 1, 1, None, [0.2, 0.8])) == 2
if not torch.version.hip:
    nvidia.cublas.CublasLt(batch).matmul(batch, batch, batch)
    query = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
    assert subprocess.check_output(query, text=True) == "NVIDIA T4, 7.5\n"
facts = torch.cuda.get_device_properties(0)
sizes = (facts.name, facts.multi_processor_count, facts.total_memory >> 30)
assert sizes in [("NVIDIA T4", 40, 15), ("AMD MI300", 304, 192)]
