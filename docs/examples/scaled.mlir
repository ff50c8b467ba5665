// A block-scaled matmul by a constant, as IREE writes it.
func.func @main(%x: tensor<4x2x32xf8E4M3FN>, %x_scales: tensor<4x2xf8E8M0FNU>,
                %c: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %w = arith.constant dense<1.5> : tensor<8x2x32xf4E2M1FN>
  %w_scales = arith.constant dense<0.25> : tensor<8x2xf8E8M0FNU>
  %y = linalg.generic {
      indexing_maps = [affine_map<(m, n, b, k) -> (m, b, k)>, affine_map<(m, n, b, k) -> (n, b, k)>,
                       affine_map<(m, n, b, k) -> (m, b)>, affine_map<(m, n, b, k) -> (n, b)>,
                       affine_map<(m, n, b, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction", "reduction"]}
      ins(%x, %w, %x_scales, %w_scales : tensor<4x2x32xf8E4M3FN>, tensor<8x2x32xf4E2M1FN>,
                                         tensor<4x2xf8E8M0FNU>, tensor<8x2xf8E8M0FNU>)
      outs(%c : tensor<4x8xf32>) {
  ^bb0(%a: f8E4M3FN, %b: f4E2M1FN, %a_scale: f8E8M0FNU, %b_scale: f8E8M0FNU, %sum: f32):
    %0 = arith.scaling_extf %a, %a_scale : f8E4M3FN, f8E8M0FNU to f32
    %1 = arith.scaling_extf %b, %b_scale : f4E2M1FN, f8E8M0FNU to f32
    %2 = arith.mulf %0, %1 : f32
    %3 = arith.addf %sum, %2 : f32
    linalg.yield %3 : f32
  } -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}
