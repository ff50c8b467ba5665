"""FSDP2 on two processes against one. torchrun starts this file as their script."""

import copy
import os
import sys
import warnings
from pathlib import Path

import peft
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    set_model_state_dict,
)
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

import fpq
import fpq.torch
from scripts import finish, start
from tiny_transformers import TOKENS, assert_close, build, get_logits

BATCH = torch.cat([TOKENS, TOKENS.flip(1)])
WHOLE = StateDictOptions(full_state_dict=True)


def shard(model, **options):
    mesh = init_device_mesh("cpu", (2,))
    blocks = [
        m
        for m in model.modules()
        if type(m).__name__.endswith(("DecoderLayer", "Block"))
    ]
    for module in [*blocks[:1], model]:
        fully_shard(module, mesh=mesh, **options)
    return model


def train(model, batch):
    optimizer = torch.optim.SGD([w for w in model.parameters() if w.requires_grad], 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        model(input_ids=batch, labels=batch).loss.backward()
        optimizer.step()
    return model


def train_both(model, tolerance=1e-4):
    """Returns the model trained on two processes, and its logits."""
    before, alone = get_logits(model), train(copy.deepcopy(model), BATCH)
    logits = get_logits(train(shard(model), BATCH[dist.get_rank(), None]))
    assert_close(logits, get_logits(alone), tolerance)
    assert (logits - before).norm() > 10 * tolerance * before.norm()
    # A forward pass with no backward one leaves the root's parameters gathered.
    model.reshard()
    return model, logits


def build_with_adapters(name, scheme, seed=0):
    # An odd size gives the processes shards of two sizes.
    model = fpq.torch.quantize_(
        build(name, seed, vocab_size=97), scheme, embeddings=True
    )
    return fpq.torch.add_lora_(model, 4)


def check_add_lora(folder, name, scheme):
    model, logits = train_both(build_with_adapters(name, scheme))
    whole = build_with_adapters(name, scheme, seed=1)
    for w, other in zip(model.parameters(), whole.parameters(), strict=True):
        if isinstance(other, fpq.torch.Weight):
            assert w.to_local().nbytes < 0.6 * other.nbytes + 256
    with pytest.raises(fpq.Error, match="is sharded"):
        fpq.torch.merge_lora_(model)

    fpq.torch.save(model, folder / "saved")
    state = get_model_state_dict(model, options=WHOLE)
    model.save_pretrained(folder / "pretrained", state_dict=state)
    dist.barrier()
    for saved in ("saved", "pretrained"):
        loaded = fpq.torch.load(folder / saved)
        assert loaded.lm_head.weight.scheme == fpq.Scheme(scheme)
        assert torch.equal(get_logits(loaded), logits)
    assert_close(get_logits(fpq.torch.merge_lora_(loaded)), logits)

    # A distributed checkpoint goes into shards, and into a whole model.
    dcp.save(get_model_state_dict(model), checkpoint_id=folder / "dcp")
    for target in (shard(copy.deepcopy(whole)), copy.deepcopy(whole)):
        loaded = get_model_state_dict(target)
        dcp.load(loaded, checkpoint_id=folder / "dcp")
        set_model_state_dict(target, loaded)
        assert torch.equal(get_logits(target), logits)
    set_model_state_dict(shard(whole), state, options=WHOLE)
    assert torch.equal(get_logits(whole), logits)


def check_peft(folder):
    def build_base():
        return fpq.torch.quantize_(build("llama"), "nf4_dq")

    config = peft.LoraConfig(r=4, target_modules="all-linear")
    model, logits = train_both(peft.get_peft_model(build_base(), config))
    state = get_model_state_dict(model, options=WHOLE)
    model.save_pretrained(
        folder, state_dict=state, is_main_process=dist.get_rank() == 0
    )
    dist.barrier()
    loaded = peft.PeftModel.from_pretrained(build_base(), folder)
    assert_close(get_logits(loaded), logits)
    with pytest.warns(fpq.Remark, match="exact result"):
        assert_close(get_logits(loaded.merge_and_unload()), logits)


def check_qat(folder):
    # The order of a sum may move a weight to the next code.
    model, logits = train_both(fpq.torch.prepare_qat_(build("llama"), "mxfp4"), 1e-2)
    fpq.torch.save(model, folder)
    dist.barrier()
    loaded = fpq.torch.prepare_qat_(fpq.torch.load(folder), "mxfp4")
    assert torch.equal(get_logits(fpq.torch.finish_qat_(loaded)), logits)


def check_mixed_precision():
    model = build_with_adapters("llama", "nvfp4")
    expected = get_logits(model)
    shard(model, mp_policy=MixedPrecisionPolicy(torch.bfloat16))
    assert_close(get_logits(model).float(), expected, 3e-2)


def check_data_parallel():
    """It broadcasts every parameter from the first process."""
    model = build_with_adapters("llama", "nvfp4")
    nn.parallel.DistributedDataParallel(model)
    assert model.lm_head.weight.get_encoded()


def test_two_processes(tmp_path):
    options = "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
    process = start("-m", "torch.distributed.run", *options, __file__, tmp_path)
    assert finish(process).count("agreed") == 2


if __name__ == "__main__":
    warnings.filterwarnings("error", ".*(decode|exact result)", fpq.Remark)
    dist.init_process_group("gloo")
    root = Path(sys.argv[1])
    for case in [("llama", "nf4_dq"), ("gpt2", "nvfp4_2d"), ("mixtral", "nvfp4")]:
        check_add_lora(root / case[0], *case)
    check_peft(root / "peft")
    check_qat(root / "qat")
    check_mixed_precision()
    check_data_parallel()
    dist.destroy_process_group()
    print("agreed", flush=True)
    # A device mesh keeps gloo's threads alive. One that frees the tensors of its
    # last collective while Python shuts down aborts the process, so skip shutdown.
    os._exit(0)
