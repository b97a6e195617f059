"""A pytest file. Each test makes one kind of check, and then a launch with a block of its own."""

import math
import unittest.mock

import numpy
import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def fill(target, BLOCK: tl.constexpr):
    tl.store(target + tl.arange(0, BLOCK), 1)


@triton.jit
def fill_as(target, DTYPE: tl.constexpr, BLOCK: tl.constexpr):
    fill(target, BLOCK)


def filled(block=1, dtype=torch.float32, make=torch.empty):
    target = make(1024, device="cuda", dtype=dtype)
    fill[(1,)](target, block)
    return target


def ones():
    return torch.ones(1024, device="cuda")


def test_helpers():
    torch.testing.assert_close(filled(), ones())
    numpy.testing.assert_allclose(filled().cpu().numpy(), numpy.ones(1024))
    assert numpy.allclose(filled().cpu().numpy(), 1)
    agree = torch.allclose(filled(), ones()) and torch.equal(filled(), ones())
    assert agree and filled(2) is not None


def test_either_way_round():
    assert not torch.allclose(filled(), ones() * 2)
    assert (filled() != 0).all() and filled().sum() > 0
    assert not torch.isnan(filled() / filled()).any()
    with pytest.raises(AssertionError):
        torch.testing.assert_close(filled(), ones() * 2)
    filled(4)


def test_numbers():
    similarity = torch.cosine_similarity(filled(), ones(), 0).item()
    assert similarity > 0.99
    assert (filled() - ones()).abs().max().item() / filled().norm().item() < 1e-3
    unittest.TestCase().assertGreater(similarity, 0.99)
    torch.testing.assert_close(similarity, 1.0)
    assert math.isclose(similarity, 1.0)
    print(math.log10(similarity), 5 // similarity, math.log(filled()[0]))
    is_wrong = (filled() > 2).float().sum().item() > 0
    assert not is_wrong
    large = torch.ones(4096, 1024, device="cuda") + 1
    assert not numpy.isnan(large[5].cpu().numpy()).any()
    filled(8)


def test_if_and_raise():
    right = (filled() == 1).sum().item()
    if right != 1024:
        raise ValueError(right)
    if torch.isfinite(filled()).all():
        filled(16)


def test_integers():
    assert filled(dtype=torch.int32)[:2].tolist() == [1, 1]
    assert (filled(dtype=torch.int32, make=torch.ones) == 7).all()
    assert filled(dtype=torch.uint32)[0].item() == 1
    print(filled(dtype=torch.int32))
    fill_as[(1,)](ones(), torch.float16, 32)


def test_shapes_and_types_are_still_checked():
    with pytest.raises(AssertionError):
        torch.testing.assert_close(filled(), ones().half())
    with pytest.raises(AssertionError):
        assert filled().shape == (3,)
        filled(1024)
    with pytest.raises(triton.CompilationError):
        filled(3)
    filled(64)


@torch.library.triton_op("test::total", mutates_args=())
def total(like: torch.Tensor) -> torch.Tensor:
    parts = torch.empty(2, 1024, device=like.device)
    torch.library.wrap_triton(fill)[(1,)](parts, 1)
    return parts.sum(0).half().float()


total.register_autograd(lambda _, gradient: total(gradient))


def test_copies_made_with_autograd_off():
    weight = ones().requires_grad_()
    total(weight).sum().backward()
    assert weight.grad.abs().sum() > 0
    with torch.inference_mode():
        assert filled().view(32, 32).T.reshape(-1).half().sum() > 0


def test_its_own_patches_count(monkeypatch):
    with unittest.mock.patch("torch.cuda.device_count", lambda: 8):
        assert torch.cuda.device_count() == 8
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert not torch.cuda.is_available()
    monkeypatch.undo()
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1


@triton.jit
def count_above(scores, limit, counts, EXPERTS: tl.constexpr):
    experts = tl.arange(0, EXPERTS)
    row = tl.load(scores + tl.program_id(0) * EXPERTS + experts)
    tl.atomic_add(counts + experts, (row > tl.load(limit)).to(tl.int32))


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 2)], [])
@triton.jit
def double(counts, EXPERTS: tl.constexpr):
    places = counts + tl.arange(0, EXPERTS)
    tl.store(places, tl.load(places) * 2)


def test_counts_are_worked_out():
    scores = torch.tensor([[1, 0], [1, 0], [1, 1]], device="cuda", dtype=torch.bfloat16)
    limit = torch.tensor(0.5, device="cuda")
    for _ in range(2):
        counts = torch.full((2,), 1, device="cuda", dtype=torch.int32)
        count_above[(3,)](scores, limit, counts, 2)
        double[(1,)](counts, 2)
        if counts.cumsum(0).tolist() != [8, 12] or limit.item() != 0.5:
            return
    filled(128)


def test_a_choice_among_unknown_floats():
    chosen = filled().view(256, 4).topk(2).indices
    counts = torch.bincount(chosen.flatten()).tolist()
    if min(counts) > 64 and sum(counts) == 512:
        filled(256)


def test_values_in_other_forms():
    assert float(filled()[0]) == 1
    found = []
    for value in filled()[:2].cpu().numpy():
        found.append(str(value))
    assert found == ["1.0", "1.0"]
    unittest.TestCase().assertTrue(found[0] == "1.0")
    assert 1 / float(filled().sum()) > 0
    largest = filled(dtype=torch.int8).max().item()
    error = abs(largest - 1)
    print(error)
    assert error == 0
    assert ones().sum().item() == 0
    filled(512)


@triton.jit
def count_in_ptx(count):
    tl.store(count, tl.inline_asm_elementwise("mov.u32 $0, 1;", "=r", [], tl.int32, True, 1))


def test_reads_a_count():
    count = torch.ones(1, device="cuda", dtype=torch.int32)
    count_in_ptx[(1,)](count)
    rounds = count.item() - 1
    for _ in range(rounds):
        filled(1024)


def test_stops_on_a_value():
    1 / float(filled()[0])


def test_stops_on_no_value():
    limit = 3
    assert filled()[0] == 1
    print(filled(), filled().max().item())
    assert limit == 4


def test_stops_on_a_shape():
    scaled = ones() * filled()[0].item()
    assert scaled.shape == (3,)


def test_needs_a_real_gpu():
    torch.cuda.get_device_properties(0).a_fact_that_we_lack  # noqa: B018


def test_is_broken():
    ones() @ torch.ones(3, device="cuda")


def test_wraps_inductor():
    torch.compile(filled, backend="eager")()
    torch.compile(ones, backend=lambda graph, inputs: torch._inductor.compile(graph, inputs))()


def test_counts_compiled_graphs():
    graphs = []
    torch.compile(ones, backend=lambda graph, _: graphs.append(graph) or graph)()
    assert graphs


def test_is_skipped():
    pytest.importorskip("a_library_that_is_absent")
