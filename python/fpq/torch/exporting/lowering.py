"""A graph as linalg text that names its weights, by way of torch-mlir."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch_mlir import ir, passmanager
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras.fx_importer import FxImporter

from ..._errors import Error
from .scans import expand_scan
from .tracing import Graph

TO_LINALG = """builtin.module(
    func.func(torch-match-quantized-custom-ops),
    torchdynamo-export-to-torch-backend-pipeline,
    torch-backend-to-linalg-on-tensors-backend-pipeline)"""
TO_LOOPS = "builtin.module(func.func(tm-tensor-bufferize, tm-tensor-to-loops))"


def make_constants(function: ir.Operation, weights: dict[str, torch.Tensor]) -> None:
    """Replaces the first arguments by constants. torch-mlir never sees their values."""
    block = function.regions[0].blocks[0]
    for name, tensor in weights.items():
        argument = block.arguments[0]
        value = f"dense_resource<{ir.StringAttr.get(name)}>"
        # Passes can fold a number that they see.
        if tensor.numel() == 1:
            data = tensor.detach().cpu().reshape(1).view(torch.uint8).numpy()
            is_bool = tensor.dtype == torch.bool
            number = str(tensor.item()).lower() if is_bool else f'"0x{data.data.hex()}"'
            value = f"dense<{number}>"
        constant = ir.Operation.create(
            "arith.constant",
            results=[argument.type],
            attributes={"value": ir.Attribute.parse(f"{value} : {argument.type}")},
            loc=ir.Location.name(name),
            ip=ir.InsertionPoint.at_block_begin(block),
        )
        argument.replace_all_uses_with(constant.result)
        block.erase_argument(0)
    old = ir.FunctionType(ir.TypeAttr(function.attributes["function_type"]).value)
    new = ir.FunctionType.get(old.inputs[len(weights) :], old.results)
    function.attributes["function_type"] = ir.TypeAttr.get(new)


@contextlib.contextmanager
def importing(ops: fx.Graph) -> Iterator[Any]:
    """Gives a graph as a function of linalg, alone in its module."""
    with ir.Context() as context:
        torch_dialect.register_dialect(context)
        importer = FxImporter(context=context)
        importer.import_stateless_graph(ops, func_name="main")
        module = importer.module.operation
        passmanager.PassManager.parse(TO_LINALG).run(module)
        module.walk(expand_scan)
        passmanager.PassManager.parse(TO_LOOPS).run(module)
        yield ir.SymbolTable(module)["main"].operation


def lower(graph: Graph) -> bytes:
    """Returns text, since MLIR 22 cannot read the bytecode of torch-mlir's MLIR."""
    try:
        with importing(graph.ops) as main:
            make_constants(main, graph.weights)
            text: bytes = main.parent.get_asm(binary=True, enable_debug_info=True)
    except (ir.MLIRError, NotImplementedError) as error:
        raise Error(f"torch-mlir cannot lower the model: {error}") from None
    return text
