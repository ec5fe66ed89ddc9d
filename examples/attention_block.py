"""An attention block whose mask value suits any dtype. It compiles as one graph, and exports.

Needs torch.
"""

import io

import torch

import tensorfill


class Attention(torch.nn.Module):
    """Causal self-attention over a batch that is padded on the right."""

    def __init__(self, width):
        super().__init__()
        self.project = torch.nn.Linear(width, 3 * width)

    def forward(self, x, lengths):
        queries, keys, values = self.project(x).chunk(3, dim=-1)
        scores = queries @ keys.mT * x.shape[-1] ** -0.5
        # The usual -1e9 does not fit float16. LOWEST is the limit of whichever dtype this is.
        tensorfill.fill_band(scores, tensorfill.LOWEST, lower=1)
        return tensorfill.fill_padding(scores.softmax(-1) @ values, lengths, 0)


def make_batch(*lengths):
    batch = tensorfill.pad_batch([torch.randn(length, 16).half() for length in lengths])
    return batch.values, batch.lengths


torch.manual_seed(0)
block = Attention(16).half().requires_grad_(False)
first, second = make_batch(5, 2, 4), make_batch(3, 9)

# Leave `backend` out to get Inductor, which takes longer to start and needs a C++ compiler.
compiled = torch.compile(block, fullgraph=True, dynamic=True, backend="aot_eager")
assert torch.equal(compiled(*first), block(*first))
with torch.compiler.set_stance("fail_on_recompile"):
    assert torch.equal(compiled(*second), block(*second))
print("compiled: one graph served the shapes", tuple(first[0].shape), tuple(second[0].shape))

rows, size = torch.export.Dim("rows"), torch.export.Dim("size")
program = torch.export.export(block, first, dynamic_shapes=({0: rows, 1: size}, {0: rows}))
torch.export.save(program, saved := io.BytesIO())
assert torch.equal(torch.export.load(saved).module()(*second), block(*second))
print("exported:", sum(node.op == "call_function" for node in program.graph.nodes), "operators")
