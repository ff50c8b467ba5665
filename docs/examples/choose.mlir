module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %matmuls = transform.structured.match ops{["linalg.matmul"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %products = transform.fpq.quantize %matmuls {weights = "nvfp4", scale_rule = "mse"}
        : (!transform.any_op) -> !transform.any_op

    %convolutions = transform.structured.match ops{["linalg.conv_2d_nchw_fchw"]} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.fpq.quantize %convolutions {weights = "int8", activations = "int8"}
        : (!transform.any_op) -> ()
    transform.yield
  }
}
