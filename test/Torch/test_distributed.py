"""Two processes on gloo against one. torchrun starts this file as their script."""

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn

import fpq
from fpq.torch import distributed
from scripts import finish, start
from tiny_transformers import assert_close


def check_shards(scheme, dim):
    w = (
        torch.randn(300, 420)
        * torch.linspace(0.1, 3, 300)[:, None]
        * torch.linspace(3, 0.1, 420)
    )
    whole, span = (
        fpq.quantize(w, scheme),
        distributed.find_range(fpq.Scheme(scheme), w.shape[dim], dim),
    )
    own = distributed.quantize_shard(w[:, span] if dim else w[span], scheme, dim)
    for actual, expected in (
        (own, distributed.shard(whole, dim)),
        (distributed.all_gather(own, dim), whole),
    ):
        assert actual.shape == expected.shape
        assert all(map(np.array_equal, actual.parts, expected.parts)), (scheme, dim)


def count_gathered_bytes(scheme):
    sizes, gather = [], dist.all_gather
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            dist,
            "all_gather",
            lambda into, *rest: (
                sizes.extend(x.nbytes for x in into),
                gather(into, *rest),
            ),
        )
        distributed.all_gather(
            distributed.quantize_shard(torch.randn(512, 1024), scheme, 0), 0
        )
    return sum(sizes)


def check_layers():
    up, down, x = (
        nn.Linear(64, 176),
        nn.Linear(176, 40),
        torch.randn(5, 64, requires_grad=True),
    )
    parallel = nn.Sequential(
        distributed.ColumnParallelLinear(up, "nvfp4"),
        nn.GELU(),
        distributed.RowParallelLinear(down, "nvfp4"),
    )
    single = fpq.torch.quantize_(nn.Sequential(up, nn.GELU(), down), "nvfp4")
    assert_close(parallel(x), single(x))
    assert_close(
        *(
            torch.autograd.grad(model(x).square().sum(), x)[0]
            for model in (parallel, single)
        )
    )


def test_two_processes():
    place = (
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    )
    assert (
        finish(start("-m", "torch.distributed.run", *place, __file__)).count("agreed")
        == 2
    )


if __name__ == "__main__":
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    for name in (
        "mxfp4",
        "mxfp6_e2m3",
        "nvfp4",
        "nvfp4_2d",
        "nf4",
        "fp8_tensor",
        "fp8_row",
        "fp8_block",
        "e2m1",
    ):
        for axis in (0, 1):
            check_shards(name, axis)
    assert count_gathered_bytes("mxfp4") / count_gathered_bytes(
        "fp8_tensor"
    ) == pytest.approx(4.25 / 8, rel=1e-4)
    check_layers()
    dist.destroy_process_group()
    print("agreed")
