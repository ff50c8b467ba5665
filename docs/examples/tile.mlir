// A script for --transform-interpreter. It tiles each matmul by 4 rows, 8
// columns and 64 of K.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %matmuls = transform.structured.match ops{["fpq.matmul"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %tile, %loops:3 = transform.structured.tile_using_for %matmuls tile_sizes [4, 8, 64]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
