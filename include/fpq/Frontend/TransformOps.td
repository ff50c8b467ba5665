//===- TransformOps.td - fpq in a script -------------------*- tablegen -*-===//

#ifndef FPQ_FRONTEND_TRANSFORMOPS_TD
#define FPQ_FRONTEND_TRANSFORMOPS_TD

include "mlir/Dialect/Transform/IR/TransformDialect.td"
include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def FPQQuantizeOp : Op<Transform_Dialect, "fpq.quantize", [
    FunctionalStyleTransformOpTrait, MemoryEffectsOpInterface,
    DeclareOpInterfaceMethods<TransformOpInterface>]> {
  let summary = "Quantizes the weights of the chosen ops";
  let description = [{
    Does what `--fpq-quantize` does, to the matmuls, convolutions and lookups of
    `target` alone. Its attributes are that pass's options, with `_` for `-`. It
    consumes `target`, and returns the fpq ops that have taken their places.

    ```mlir
    %products = transform.fpq.quantize %ops {weights = "nvfp4", scale_rule = "mse"}
        : (!transform.any_op) -> !transform.any_op
    ```
  }];
  let arguments = (ins TransformHandleTypeInterface:$target);
  let results = (outs Optional<TransformHandleTypeInterface>:$products);
  let assemblyFormat = "$target attr-dict `:` functional-type(operands, results)";
}

#endif // FPQ_FRONTEND_TRANSFORMOPS_TD
