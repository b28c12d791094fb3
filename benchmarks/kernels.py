"""Times the installed kernels against eager PyTorch, torch.compile and a plain copy.

Prints a table and a verdict on each goal, and exits with 1 if one is missed.
"""

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import torchwheel_kernels as kernels

OPS = ("rmsnorm", "fused_add_rmsnorm", "silu_and_mul", "rotary_embedding")
DTYPES = ("float32", "bfloat16")
ROWS = (1, 64, 4096)
WIDTHS = (4096, 8192)
HEAD_SIZE = 128
ROUNDS = 15
SECONDS_PER_SAMPLE = 0.01

Call = Callable[[], object]


def rmsnorm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, eps=1e-6)


def rmsnorm_into(out: Tensor, x: Tensor, weight: Tensor) -> None:
    out.copy_(rmsnorm(x, weight))


def fused_add_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor) -> None:
    rmsnorm_into(x, residual.add_(x), weight)


def silu_and_mul(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, dim=-1)
    return functional.silu(gate) * up


def rotary_embedding(positions: Tensor, query: Tensor, key: Tensor, cache: Tensor) -> None:
    cos, sin = cache[positions, None].chunk(2, dim=-1)
    for heads in (query, key):
        x, y = heads.chunk(2, dim=-1)
        heads.copy_(torch.cat([x * cos - y * sin, y * cos + x * sin], dim=-1))


@dataclass(frozen=True)
class Case:
    """One op on one input, and a copy that reads and writes as many bytes as the op must."""

    ours: Callable[..., object]
    eager: Callable[..., object]
    arguments: tuple[Tensor, ...]
    copy: Call


def make_case(op: str, rows: int, width: int, dtype: torch.dtype, device: str) -> Case:
    randn = partial(torch.randn, dtype=dtype, device=device)
    x = randn(rows, width)
    # Ones, like true sines and cosines, keep the values finite however often an op is repeated.
    weight = torch.ones_like(x[0])
    if op == "rmsnorm":
        return Case(kernels.rmsnorm, rmsnorm, (x, weight), x.clone)
    if op == "silu_and_mul":
        as_many_bytes = randn(rows, width * 3 // 4)
        return Case(kernels.silu_and_mul, silu_and_mul, (x,), as_many_bytes.clone)

    source = randn(2 * rows, width)
    copy = partial(torch.empty_like(source).copy_, source)
    if op == "fused_add_rmsnorm":
        arguments = (x, randn(rows, width), weight)
        return Case(kernels.fused_add_rmsnorm, fused_add_rmsnorm, arguments, copy)

    angles = randn(max(ROWS), HEAD_SIZE // 2)
    cache = torch.cat([angles.cos(), angles.sin()], dim=-1)
    query, key = (randn(rows, width // HEAD_SIZE, HEAD_SIZE) for _ in range(2))
    return Case(
        lambda positions, q, k, cache: kernels.rotary_embedding(positions, q, k, HEAD_SIZE, cache),
        rotary_embedding,
        (torch.arange(rows, device=device), query, key, cache),
        copy,
    )


def compile_eager(eager: Callable[..., object]) -> Callable[..., object]:
    torch.compiler.reset()
    compiled = partial(torch.compile, fullgraph=True, dynamic=False)
    if eager is not fused_add_rmsnorm:
        return compiled(eager)
    # Inductor (2.13) fails on one graph that writes both tensors, unless it is made to allocate a
    # third. Leaving the addition out of the graph spares it that.
    into = compiled(rmsnorm_into)
    return lambda x, residual, weight: into(x, residual.add_(x), weight)


def seconds_per_call(call: Call, repeats: int, device: str) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    synchronize()
    return (time.perf_counter() - start) / repeats


def measure(case: Case, device: str) -> list[float]:
    """Return the median seconds of ours, eager, compiled and the copy."""
    compiled = compile_eager(case.eager)
    calls: list[Call] = [partial(f, *case.arguments) for f in (case.ours, case.eager, compiled)]
    calls.append(case.copy)
    repeats = []
    for call in calls:
        call()
        repeats.append(max(1, round(SECONDS_PER_SAMPLE / seconds_per_call(call, 2, device))))
    # Taking turns spreads the machine's noise over all four.
    samples = [
        [seconds_per_call(call, n, device) for call, n in zip(calls, repeats, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def run(device: str, ops: list[str]) -> bool:
    """Print the table for one device, and return whether it met the goals."""
    if device == "cuda":
        print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    else:
        threads = f"{torch.get_num_threads()} threads"
        print(f"\nCPU, {kernels.cpu_instruction_set()}, {threads}, torch {torch.__version__}\n")
    print("| op | dtype | shape | µs | eager / ours | compiled / ours | copy / ours |")
    print("|---|---|---|--:|--:|--:|--:|")

    over_eager, over_compiled, of_bandwidth = [], [], []
    for op, dtype, rows, width in itertools.product(ops, DTYPES, ROWS, WIDTHS):
        case = make_case(op, rows, width, getattr(torch, dtype), device)
        ours, eager, compiled, copy = measure(case, device)
        over_eager.append(eager / ours)
        over_compiled.append(compiled / ours)
        if (rows, width) == (max(ROWS), max(WIDTHS)):
            of_bandwidth.append(copy / ours)
        ratios = " | ".join(f"{other / ours:.2f}" for other in (eager, compiled, copy))
        print(f"| {op} | {dtype} | {rows} x {width} | {ours * 1e6:.1f} | {ratios} |", flush=True)

    goals = [
        ("speed over eager, geometric mean", statistics.geometric_mean(over_eager), 3.0),
        ("speed over torch.compile, worst case", min(over_compiled), 1 / 1.1),
        ("share of a copy's bandwidth at the largest size, worst case", min(of_bandwidth), 0.8),
    ]
    print()
    for name, value, goal in goals:
        print(f"- {name}: {value:.2f} (goal {goal:.2f}: {'met' if value >= goal else 'MISSED'})")
    return all(value >= goal for _, value, goal in goals)


def main() -> int:
    available = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append", choices=available, help="default: each")
    parser.add_argument("--op", action="append", choices=OPS, help="default: each")
    options = parser.parse_args()
    with torch.inference_mode():
        met = [run(device, options.op or list(OPS)) for device in options.device or available]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
