"""Cumulative sums and products as parallel ops on tensors.

torch-mlir would lower them to loops over buffers, which IREE refuses and which a GPU
leaves to the host. Most of Transformers' decoders have one, over their positions.
"""

from torch_mlir import ir


def write_scan(tensor: ir.RankedTensorType, dim: int, combiner: str) -> str:
    """Hillis and Steele's scan: each round doubles the run that an element covers."""
    element, loops = tensor.element_type, range(tensor.rank)
    dims = ", ".join(f"d{loop}" for loop in loops)
    kinds = ", ".join(['"parallel"'] * tensor.rank)
    indices = " ".join(f"%i{loop} = linalg.index {loop} : index" for loop in loops)
    source = ", ".join("%from" if loop == dim else f"%i{loop}" for loop in loops)
    return f"""func.func @scan(%x: {tensor}) -> {tensor} {{
      %one = arith.constant 1 : index
      %dim = arith.constant {dim} : index
      %length = tensor.dim %x, %dim : {tensor}
      %last:2 = scf.while (%runs = %x, %span = %one)
          : ({tensor}, index) -> ({tensor}, index) {{
        %goes_on = arith.cmpi ult, %span, %length : index
        scf.condition(%goes_on) %runs, %span : {tensor}, index
      }} do {{
      ^bb0(%runs: {tensor}, %span: index):
        %longer = linalg.generic {{indexing_maps = [affine_map<({dims}) -> ({dims})>],
                                  iterator_types = [{kinds}]}} outs(%runs : {tensor}) {{
        ^bb0(%own: {element}):
          {indices}
          %is_whole = arith.cmpi ult, %i{dim}, %span : index
          %before = arith.subi %i{dim}, %span : index
          %from = arith.select %is_whole, %i{dim}, %before : index
          %earlier = tensor.extract %runs[{source}] : {tensor}
          %both = {combiner} %earlier, %own : {element}
          %run = arith.select %is_whole, %own, %both : {element}
          linalg.yield %run : {element}
        }} -> {tensor}
        %doubled = arith.addi %span, %span : index
        scf.yield %longer, %doubled : {tensor}, index
      }}
      return %last#0 : {tensor}
    }}"""


def expand_scan(op: ir.Operation) -> ir.WalkResult:
    """Replaces `op` if it is a scan as torch-mlir builds one for PyTorch."""
    if op.name != "tm_tensor.scan":
        return ir.WalkResult.ADVANCE
    combiner, *others = op.regions[0].blocks[0].operations
    if (
        len(others) != 1
        or not op.attributes["inclusive"].value
        or [*op.results[1].uses]
    ):
        return ir.WalkResult.ADVANCE
    x, dim = op.operands[0], op.attributes["dimension"].value
    module = ir.Module.parse(write_scan(x.type, dim, combiner.operation.name))
    body = module.body.operations[0].regions[0].blocks[0]
    *steps, end = body.operations
    body.arguments[0].replace_all_uses_with(x)
    op.results[0].replace_all_uses_with(end.operands[0])
    for step in steps:
        step.move_before(op)
    end.erase()
    op.erase()
    return ir.WalkResult.ADVANCE
