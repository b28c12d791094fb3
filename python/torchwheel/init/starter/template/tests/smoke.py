"""Call each operator once. This also runs on the oldest torch, where the tests do not."""

import torch

from my_ops import swiglu

for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
    gate, up = torch.randn(4, 16, device=device).chunk(2, dim=-1)
    torch.testing.assert_close(swiglu(gate, up), torch.nn.functional.silu(gate) * up)
