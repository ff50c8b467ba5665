"""Calibration of experts, and what becomes of weights that it cannot fit."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import fpq.torch
import oracle
from commands import run_here
from fpq.torch.routing import Call, watch_experts
from tiny_transformers import build, save_with_tokenizer


class Experts(nn.Module):
    def __init__(self, multiply):
        super().__init__()
        self.up_proj, self.multiply = nn.Parameter(torch.randn(4, 32, 64)), multiply

    def forward(self, x, chosen):
        return self.multiply(x, chosen[:, 0], self.up_proj)


def in_a_loop(x, chosen, w):
    return torch.cat([x[chosen == e] @ w[e].T for e in range(len(w))])


def grouped(x, chosen, w):
    ends = chosen.bincount(minlength=len(w)).cumsum(0).int()
    return torch._grouped_mm(x[chosen.argsort(stable=True)], w.mT, offs=ends)


def masked(x, chosen, w):
    """As Llama 4 does, it gives each expert zeros for the tokens of the others."""
    return torch.bmm(x * (chosen == torch.arange(len(w))[:, None])[..., None], w.mT)


def round_plainly(w):
    return torch.from_numpy(
        oracle.round_trip(w.detach().numpy(), oracle.SCHEMES["nvfp4"])
    )


@pytest.mark.parametrize("multiply", [in_a_loop, grouped, masked])
def test_each_expert_is_fitted_to_its_own_tokens(multiply):
    """Two have tokens in subspaces of their own, one has too few, and one has none."""
    floats, bases = Experts(multiply), torch.randn(3, 8, 64)
    chosen = torch.tensor([0] * 100 + [1] * 32 + [2] * 31)[torch.randperm(163)]
    x = (torch.randn(163, 1, 8) @ bases[chosen])[:, 0]
    with pytest.warns(fpq.Remark) as caught:
        model = fpq.torch.refine_(
            copy.deepcopy(floats), [(x, chosen[:, None])], "nvfp4"
        )
    scarce, unreached = str(caught[0].message).splitlines()
    assert scarce.endswith("fewer than 32 tokens: 'up_proj[2]'")
    assert unreached.endswith("reached them: 'up_proj[3]'")

    fitted, w = model.up_proj.dequantize(), floats.up_proj.detach()
    for e in (0, 1):
        own, other = (
            (basis @ (fitted[e] - w[e]).T).norm()
            / (basis @ (round_plainly(w[e]) - w[e]).T).norm()
            for basis in (bases[e], bases[1 - e])
        )
        assert own < 0.4 and other > 0.7
    for e in (2, 3):
        assert torch.equal(fitted[e], round_plainly(w[e]))


def test_experts_that_cannot_be_fitted_are_named():
    sample = torch.randn(200, 64), torch.randint(4, (200, 1))
    gathers = Experts(lambda x, chosen, w: torch.einsum("tk,tnk->tn", x, w[chosen]))
    with pytest.warns(fpq.Remark, match="cannot tell which tokens .*: 'up_proj'$"):
        fpq.torch.refine_(gathers, [sample], "nvfp4")
    with pytest.warns(fpq.Remark, match="does not take fp8_tensor: 'up_proj'$"):
        fpq.torch.refine_(Experts(in_a_loop), [sample], "fp8_tensor")


def test_the_second_projection_sees_its_own_inputs():
    """Even if the model would multiply by copies of its experts."""
    model = build("mixtral").requires_grad_(False)
    model.set_experts_implementation("batched_mm")
    experts, x = model.model.layers[0].mlp.experts, torch.randn(3, 64)
    call = Call(x, (torch.tensor([[0, 2], [1, 0], [2, 1]]), torch.rand(3, 2)), {})
    routed = watch_experts(experts, {"down": experts.down_proj}, [call])["down"]
    gate, up = (x[[2, 0]] @ experts.gate_up_proj[2].T).chunk(2, 1)
    assert routed.keys() == {0, 1, 2}
    torch.testing.assert_close(routed[2], [nn.functional.silu(gate) * up])


def prepare(folder, tokens):
    save_with_tokenizer(build("mixtral"), folder / "m")
    (folder / "text").write_text(" ".join(map(str, tokens.flatten().tolist())))
    options = folder / "m", "--weights=nvfp4", "--window=64"
    return run_here(
        "quantize", *options, "--calibration", folder / "text", "-o", folder / "q"
    )[1]


def test_the_command_writes_what_refine_gives(tmp_path):
    """Mixtral's checkpoint holds each expert apart, and its model holds stacks."""
    windows = torch.randint(96, (3, 1, 64))
    prepare(tmp_path, windows)
    written = fpq.torch.load(tmp_path / "q")
    refined = fpq.torch.refine_(fpq.torch.load(tmp_path / "m"), windows, "nvfp4")
    for key, w in refined.named_parameters():
        assert torch.equal(written.get_parameter(key) + 0, w + 0), key


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.experts = nn.Linear(64, 64), Experts(in_a_loop)

    def forward(self, x):
        x = self.first(x)
        return self.experts(x, (x[:, :4] + torch.arange(4) / 4).argmax(1, True))


def test_experts_make_up_for_an_error_that_changes_the_routing():
    """The layer before them doubles its result once it is quantized."""
    model = Mixture()
    halves = model.experts.up_proj.detach() / 2
    model.first.register_forward_hook(
        lambda layer, _, y: 2 * y if isinstance(layer.weight, fpq.torch.Weight) else y
    )
    fpq.torch.refine_(model, [torch.randn(4000, 64)], "nvfp4")
    assert (model.experts.up_proj.dequantize() - halves).norm() < 0.6 * halves.norm()


@pytest.mark.parametrize(
    ("count", "reason"), [(20, "fewer than 32 tokens"), (0, "text has no tokens")]
)
def test_too_little_text_gives_plain_rounding(count, reason, tmp_path):
    notes = prepare(tmp_path, torch.randint(96, (count,)))
    assert "rounded to nearest" in notes and reason in notes
    run_here("quantize", tmp_path / "m", "--weights=nvfp4", "-o", tmp_path / "plain")
    ours, plain = (fpq.open_checkpoint(tmp_path / name) for name in ("q", "plain"))
    assert ours.keys() == plain.keys()
    for name in plain:
        assert np.array_equal(ours[name].read_rows(), plain[name].read_rows()), name
