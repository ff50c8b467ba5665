"""A graph as linalg text that names its weights, by way of torch-mlir."""

import torch
from torch_mlir import ir, passmanager
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras.fx_importer import FxImporter

from ..._errors import Error
from .tracing import Graph

PIPELINE = """builtin.module(
    func.func(torch-match-quantized-custom-ops),
    torchdynamo-export-to-torch-backend-pipeline,
    torch-backend-to-linalg-on-tensors-backend-pipeline,
    func.func(tm-tensor-bufferize, tm-tensor-to-loops))"""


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


def lower(graph: Graph) -> bytes:
    """Returns text, since MLIR 22 cannot read the bytecode of torch-mlir's MLIR."""
    with ir.Context() as context:
        torch_dialect.register_dialect(context)
        importer = FxImporter(context=context)
        try:
            importer.import_stateless_graph(graph.ops, func_name="main")
            passmanager.PassManager.parse(PIPELINE).run(importer.module.operation)
        except (ir.MLIRError, NotImplementedError) as error:
            raise Error(f"torch-mlir cannot lower the model: {error}") from None
        main = ir.SymbolTable(importer.module.operation)["main"]
        make_constants(main.operation, graph.weights)
        text: bytes = importer.module.operation.get_asm(
            binary=True, enable_debug_info=True
        )
    return text
