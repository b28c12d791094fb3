import pytest
import torch

from my_ops import swiglu

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
needs_two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    torch.manual_seed(0)
    return request.param


def reference(gate, up):
    return (torch.nn.functional.silu(gate.double()) * up.double()).to(gate.dtype)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7), (100_003,)])
def test_values(device, dtype, shape):
    gate, up = torch.randn(2, *shape, device=device, dtype=dtype)
    torch.testing.assert_close(swiglu(gate, up), reference(gate, up))


def test_strided_inputs(device):
    gate = torch.randn(7, 5, device=device).t()
    up = torch.randn(7, device=device).expand(5, 7)
    torch.testing.assert_close(swiglu(gate, up), reference(gate, up))


def test_bad_arguments(device):
    x = torch.ones(4, device=device)
    for up, message in [
        (x[:2], "one shape"),
        (x.half(), "one dtype"),
        (x.to("meta"), "one device"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            swiglu(x, up)
    with pytest.raises(RuntimeError, match="not implemented for 'Long'"):
        swiglu(x.long(), x.long())


def test_gradients(device):
    inputs = torch.randn(2, 5, device=device, dtype=torch.float64, requires_grad=True).unbind()
    torch.autograd.gradcheck(swiglu, inputs)
    torch.autograd.gradgradcheck(swiglu, inputs)


def test_opcheck(device):
    """The schema, the fake implementation and the gradient agree with the kernel."""
    op = torch.ops.my_ops.swiglu.default
    gate, up = (torch.randn(7, 5, device=device).t().requires_grad_() for _ in range(2))
    torch.library.opcheck(op, (gate, up))


def test_compile(device):
    # This backend traces as the default one does, and needs no compiler.
    compiled = torch.compile(swiglu, backend="aot_eager", fullgraph=True, dynamic=True)
    gate, up = torch.randn(2, 5, 7, device=device)
    torch.testing.assert_close(compiled(gate, up), reference(gate, up))


@needs_gpu
def test_a_cpu_tensor_beside_a_cuda_one():
    with pytest.raises(RuntimeError, match="one device"):
        swiglu(torch.ones(4), torch.ones(4, device="cuda"))


@needs_gpu
def test_the_current_stream():
    """A CUDA graph records only what is launched on the current stream."""
    gate, up = torch.randn(2, 1000, device="cuda")
    swiglu(gate, up)  # loads the kernel before the recording
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = swiglu(gate, up)
    gate.normal_()
    graph.replay()
    torch.testing.assert_close(out, reference(gate, up))


@needs_two_gpus
def test_a_gpu_that_is_not_the_current_one():
    gate, up = torch.randn(2, 1000, device="cuda:1")
    torch.testing.assert_close(swiglu(gate, up), reference(gate, up))
