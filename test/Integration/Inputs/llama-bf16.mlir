// A one-layer model, as torch-mlir 20261001 exports it, without its weights.
#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1) -> (0, d1)>
#map2 = affine_map<(d0, d1) -> (d0, 0)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1) -> ()>
#map5 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map6 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map7 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map8 = affine_map<(d0, d1, d2) -> (d2)>
#map9 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map10 = affine_map<(d0, d1, d2, d3) -> (d0, 0, d2, d3)>
#map11 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d3, d4)>
#map12 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3, d4)>
#map13 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map14 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
module {
  func.func @main(%arg0: tensor<1x13xi64>) -> tensor<1x13x101xbf16> {
    %c2_i64 = arith.constant 2 : i64
    %c0_i64 = arith.constant 0 : i64
    %c101 = arith.constant 101 : index
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %cst_1 = arith.constant 1.000000e+00 : f32
    %cst_2 = arith.constant dense<-3.38953139E+38> : tensor<f32>
    %cst_3 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_4 = arith.constant dense_resource<model.norm.weight> : tensor<72xbf16>
    %cst_5 = arith.constant dense_resource<model.layers.0.mlp.down_proj.weight> : tensor<72x80xbf16>
    %cst_6 = arith.constant dense_resource<model.layers.0.mlp.up_proj.weight> : tensor<80x72xbf16>
    %cst_7 = arith.constant dense_resource<model.layers.0.mlp.gate_proj.weight> : tensor<80x72xbf16>
    %cst_8 = arith.constant dense_resource<model.layers.0.post_attention_layernorm.weight> : tensor<72xbf16>
    %cst_9 = arith.constant dense_resource<model.layers.0.self_attn.o_proj.weight> : tensor<72x72xbf16>
    %cst_10 = arith.constant 0.28867513459481287 : f64
    %cst_11 = arith.constant dense_resource<model.layers.0.self_attn.v_proj.weight> : tensor<24x72xbf16>
    %cst_12 = arith.constant dense_resource<model.layers.0.self_attn.k_proj.weight> : tensor<24x72xbf16>
    %cst_13 = arith.constant dense_resource<model.layers.0.self_attn.q_proj.weight> : tensor<72x72xbf16>
    %cst_14 = arith.constant dense_resource<model.layers.0.input_layernorm.weight> : tensor<72xbf16>
    %cst_15 = arith.constant 9.9999999999999995E-7 : f64
    %cst_16 = arith.constant dense_resource<torch_tensor_6_torch.float32> : tensor<6xf32>
    %cst_17 = arith.constant dense_resource<model.embed_tokens.weight__lm_head.weight> : tensor<101x72xbf16>
    %cst_18 = arith.constant 7.200000e+01 : f32
    %0 = tensor.empty() : tensor<13xi64>
    %1 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%0 : tensor<13xi64>) {
    ^bb0(%out: i64):
      %135 = linalg.index 0 : index
      %136 = arith.index_cast %135 : index to i64
      linalg.yield %136 : i64
    } -> tensor<13xi64>
    %expanded = tensor.expand_shape %1 [[0, 1]] output_shape [1, 13] : tensor<13xi64> into tensor<1x13xi64>
    %expanded_19 = tensor.expand_shape %1 [[0, 1]] output_shape [13, 1] : tensor<13xi64> into tensor<13x1xi64>
    %2 = tensor.empty() : tensor<13x13xi1>
    %3 = linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded, %expanded_19 : tensor<1x13xi64>, tensor<13x1xi64>) outs(%2 : tensor<13x13xi1>) {
    ^bb0(%in: i64, %in_61: i64, %out: i1):
      %135 = arith.cmpi sgt, %in, %in_61 : i64
      linalg.yield %135 : i1
    } -> tensor<13x13xi1>
    %4 = tensor.empty() : tensor<13x13xf32>
    %5 = linalg.generic {indexing_maps = [#map3, #map4, #map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%3, %cst_2, %cst_3 : tensor<13x13xi1>, tensor<f32>, tensor<f32>) outs(%4 : tensor<13x13xf32>) {
    ^bb0(%in: i1, %in_61: f32, %in_62: f32, %out: f32):
      %135 = arith.select %in, %in_61, %in_62 : f32
      linalg.yield %135 : f32
    } -> tensor<13x13xf32>
    %6 = tensor.empty() : tensor<13x13xbf16>
    %7 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%5 : tensor<13x13xf32>) outs(%6 : tensor<13x13xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<13x13xbf16>
    %expanded_20 = tensor.expand_shape %7 [[0, 1, 2], [3]] output_shape [1, 1, 13, 13] : tensor<13x13xbf16> into tensor<1x1x13x13xbf16>
    %8 = tensor.empty() : tensor<1x13x72xbf16>
    %9 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x13xi64>) outs(%8 : tensor<1x13x72xbf16>) {
    ^bb0(%in: i64, %out: bf16):
      %135 = arith.index_cast %in : i64 to index
      %136 = linalg.index 2 : index
      %137 = arith.cmpi slt, %135, %c101 : index
      cf.assert %137, "index must be smaller than dim size"
      %138 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %138, "index must be larger or equal to 0"
      %extracted = tensor.extract %cst_17[%135, %136] : tensor<101x72xbf16>
      linalg.yield %extracted : bf16
    } -> tensor<1x13x72xbf16>
    %expanded_21 = tensor.expand_shape %1 [[0, 1, 2]] output_shape [1, 13, 1] : tensor<13xi64> into tensor<1x13x1xi64>
    %10 = tensor.empty() : tensor<1x13x1xf32>
    %11 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_21 : tensor<1x13x1xi64>) outs(%10 : tensor<1x13x1xf32>) {
    ^bb0(%in: i64, %out: f32):
      %135 = arith.sitofp %in : i64 to f32
      linalg.yield %135 : f32
    } -> tensor<1x13x1xf32>
    %12 = tensor.empty() : tensor<1x13x6xf32>
    %13 = linalg.generic {indexing_maps = [#map7, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%11, %cst_16 : tensor<1x13x1xf32>, tensor<6xf32>) outs(%12 : tensor<1x13x6xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %135 = arith.mulf %in, %in_61 : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x6xf32>
    %concat = tensor.concat dim(2) %13, %13 : (tensor<1x13x6xf32>, tensor<1x13x6xf32>) -> tensor<1x13x12xf32>
    %14 = tensor.empty() : tensor<1x13x12xf32>
    %15 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%concat : tensor<1x13x12xf32>) outs(%14 : tensor<1x13x12xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = math.cos %in : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x12xf32>
    %16 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%concat : tensor<1x13x12xf32>) outs(%14 : tensor<1x13x12xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = math.sin %in : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x12xf32>
    %17 = tensor.empty() : tensor<1x13x12xbf16>
    %18 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%15 : tensor<1x13x12xf32>) outs(%17 : tensor<1x13x12xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x12xbf16>
    %19 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%16 : tensor<1x13x12xf32>) outs(%17 : tensor<1x13x12xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x12xbf16>
    %20 = tensor.empty() : tensor<1x13x72xf32>
    %21 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9 : tensor<1x13x72xbf16>) outs(%20 : tensor<1x13x72xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %135 = arith.extf %in : bf16 to f32
      linalg.yield %135 : f32
    } -> tensor<1x13x72xf32>
    %22 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%21 : tensor<1x13x72xf32>) outs(%20 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %135 : f32
    } -> tensor<1x13x72xf32>
    %23 = linalg.fill ins(%cst : f32) outs(%10 : tensor<1x13x1xf32>) -> tensor<1x13x1xf32>
    %24 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%22 : tensor<1x13x72xf32>) outs(%23 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = arith.addf %in, %out : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x1xf32>
    %25 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%24 : tensor<1x13x1xf32>) outs(%10 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = arith.divf %in, %cst_18 : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x1xf32>
    %26 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%25 : tensor<1x13x1xf32>) outs(%10 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = arith.truncf %cst_15 : f64 to f32
      %136 = arith.addf %in, %135 : f32
      linalg.yield %136 : f32
    } -> tensor<1x13x1xf32>
    %27 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%26 : tensor<1x13x1xf32>) outs(%10 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = math.rsqrt %in : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x1xf32>
    %28 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%21, %27 : tensor<1x13x72xf32>, tensor<1x13x1xf32>) outs(%20 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %135 = arith.mulf %in, %in_61 : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x72xf32>
    %29 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%28 : tensor<1x13x72xf32>) outs(%8 : tensor<1x13x72xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x72xbf16>
    %30 = linalg.generic {indexing_maps = [#map8, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_14, %29 : tensor<72xbf16>, tensor<1x13x72xbf16>) outs(%8 : tensor<1x13x72xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.mulf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x72xbf16>
    %31 = tensor.empty() : tensor<72x72xbf16>
    %transposed = linalg.transpose ins(%cst_13 : tensor<72x72xbf16>) outs(%31 : tensor<72x72xbf16>) permutation = [1, 0] 
    %collapsed = tensor.collapse_shape %30 [[0, 1], [2]] : tensor<1x13x72xbf16> into tensor<13x72xbf16>
    %32 = tensor.empty() : tensor<13x72xf32>
    %33 = linalg.fill ins(%cst : f32) outs(%32 : tensor<13x72xf32>) -> tensor<13x72xf32>
    %34 = linalg.matmul ins(%collapsed, %transposed : tensor<13x72xbf16>, tensor<72x72xbf16>) outs(%33 : tensor<13x72xf32>) -> tensor<13x72xf32>
    %35 = tensor.empty() : tensor<13x72xbf16>
    %36 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%34 : tensor<13x72xf32>) outs(%35 : tensor<13x72xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<13x72xbf16>
    %expanded_22 = tensor.expand_shape %36 [[0, 1], [2, 3]] output_shape [1, 13, 6, 12] : tensor<13x72xbf16> into tensor<1x13x6x12xbf16>
    %37 = tensor.empty() : tensor<1x6x13x12xbf16>
    %transposed_23 = linalg.transpose ins(%expanded_22 : tensor<1x13x6x12xbf16>) outs(%37 : tensor<1x6x13x12xbf16>) permutation = [0, 2, 1, 3] 
    %38 = tensor.empty() : tensor<72x24xbf16>
    %transposed_24 = linalg.transpose ins(%cst_12 : tensor<24x72xbf16>) outs(%38 : tensor<72x24xbf16>) permutation = [1, 0] 
    %39 = tensor.empty() : tensor<13x24xf32>
    %40 = linalg.fill ins(%cst : f32) outs(%39 : tensor<13x24xf32>) -> tensor<13x24xf32>
    %41 = linalg.matmul ins(%collapsed, %transposed_24 : tensor<13x72xbf16>, tensor<72x24xbf16>) outs(%40 : tensor<13x24xf32>) -> tensor<13x24xf32>
    %42 = tensor.empty() : tensor<13x24xbf16>
    %43 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%41 : tensor<13x24xf32>) outs(%42 : tensor<13x24xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<13x24xbf16>
    %expanded_25 = tensor.expand_shape %43 [[0, 1], [2, 3]] output_shape [1, 13, 2, 12] : tensor<13x24xbf16> into tensor<1x13x2x12xbf16>
    %44 = tensor.empty() : tensor<1x2x13x12xbf16>
    %transposed_26 = linalg.transpose ins(%expanded_25 : tensor<1x13x2x12xbf16>) outs(%44 : tensor<1x2x13x12xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_27 = linalg.transpose ins(%cst_11 : tensor<24x72xbf16>) outs(%38 : tensor<72x24xbf16>) permutation = [1, 0] 
    %45 = linalg.matmul ins(%collapsed, %transposed_27 : tensor<13x72xbf16>, tensor<72x24xbf16>) outs(%40 : tensor<13x24xf32>) -> tensor<13x24xf32>
    %46 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%45 : tensor<13x24xf32>) outs(%42 : tensor<13x24xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<13x24xbf16>
    %expanded_28 = tensor.expand_shape %46 [[0, 1], [2, 3]] output_shape [1, 13, 2, 12] : tensor<13x24xbf16> into tensor<1x13x2x12xbf16>
    %transposed_29 = linalg.transpose ins(%expanded_28 : tensor<1x13x2x12xbf16>) outs(%44 : tensor<1x2x13x12xbf16>) permutation = [0, 2, 1, 3] 
    %expanded_30 = tensor.expand_shape %18 [[0], [1, 2], [3]] output_shape [1, 1, 13, 12] : tensor<1x13x12xbf16> into tensor<1x1x13x12xbf16>
    %expanded_31 = tensor.expand_shape %19 [[0], [1, 2], [3]] output_shape [1, 1, 13, 12] : tensor<1x13x12xbf16> into tensor<1x1x13x12xbf16>
    %47 = linalg.generic {indexing_maps = [#map9, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_23, %expanded_30 : tensor<1x6x13x12xbf16>, tensor<1x1x13x12xbf16>) outs(%37 : tensor<1x6x13x12xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.mulf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x6x13x12xbf16>
    %extracted_slice = tensor.extract_slice %transposed_23[0, 0, 0, 0] [1, 6, 13, 6] [1, 1, 1, 1] : tensor<1x6x13x12xbf16> to tensor<1x6x13x6xbf16>
    %extracted_slice_32 = tensor.extract_slice %transposed_23[0, 0, 0, 6] [1, 6, 13, 6] [1, 1, 1, 1] : tensor<1x6x13x12xbf16> to tensor<1x6x13x6xbf16>
    %48 = tensor.empty() : tensor<1x6x13x6xbf16>
    %49 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_32 : tensor<1x6x13x6xbf16>) outs(%48 : tensor<1x6x13x6xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %135 = arith.negf %in : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x6x13x6xbf16>
    %concat_33 = tensor.concat dim(3) %49, %extracted_slice : (tensor<1x6x13x6xbf16>, tensor<1x6x13x6xbf16>) -> tensor<1x6x13x12xbf16>
    %50 = linalg.generic {indexing_maps = [#map9, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_33, %expanded_31 : tensor<1x6x13x12xbf16>, tensor<1x1x13x12xbf16>) outs(%37 : tensor<1x6x13x12xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.mulf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x6x13x12xbf16>
    %51 = linalg.generic {indexing_maps = [#map9, #map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%47, %50 : tensor<1x6x13x12xbf16>, tensor<1x6x13x12xbf16>) outs(%37 : tensor<1x6x13x12xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.addf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x6x13x12xbf16>
    %52 = linalg.generic {indexing_maps = [#map9, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_26, %expanded_30 : tensor<1x2x13x12xbf16>, tensor<1x1x13x12xbf16>) outs(%44 : tensor<1x2x13x12xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.mulf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x2x13x12xbf16>
    %extracted_slice_34 = tensor.extract_slice %transposed_26[0, 0, 0, 0] [1, 2, 13, 6] [1, 1, 1, 1] : tensor<1x2x13x12xbf16> to tensor<1x2x13x6xbf16>
    %extracted_slice_35 = tensor.extract_slice %transposed_26[0, 0, 0, 6] [1, 2, 13, 6] [1, 1, 1, 1] : tensor<1x2x13x12xbf16> to tensor<1x2x13x6xbf16>
    %53 = tensor.empty() : tensor<1x2x13x6xbf16>
    %54 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_35 : tensor<1x2x13x6xbf16>) outs(%53 : tensor<1x2x13x6xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %135 = arith.negf %in : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x2x13x6xbf16>
    %concat_36 = tensor.concat dim(3) %54, %extracted_slice_34 : (tensor<1x2x13x6xbf16>, tensor<1x2x13x6xbf16>) -> tensor<1x2x13x12xbf16>
    %55 = linalg.generic {indexing_maps = [#map9, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_36, %expanded_31 : tensor<1x2x13x12xbf16>, tensor<1x1x13x12xbf16>) outs(%44 : tensor<1x2x13x12xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.mulf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x2x13x12xbf16>
    %56 = linalg.generic {indexing_maps = [#map9, #map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%52, %55 : tensor<1x2x13x12xbf16>, tensor<1x2x13x12xbf16>) outs(%44 : tensor<1x2x13x12xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.addf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x2x13x12xbf16>
    %57 = tensor.empty() : tensor<1x2x3x13x12xbf16>
    %58 = linalg.generic {indexing_maps = [#map11, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%56 : tensor<1x2x13x12xbf16>) outs(%57 : tensor<1x2x3x13x12xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      linalg.yield %in : bf16
    } -> tensor<1x2x3x13x12xbf16>
    %collapsed_37 = tensor.collapse_shape %58 [[0], [1, 2], [3], [4]] : tensor<1x2x3x13x12xbf16> into tensor<1x6x13x12xbf16>
    %59 = linalg.generic {indexing_maps = [#map11, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%transposed_29 : tensor<1x2x13x12xbf16>) outs(%57 : tensor<1x2x3x13x12xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      linalg.yield %in : bf16
    } -> tensor<1x2x3x13x12xbf16>
    %60 = tensor.empty() : tensor<1x6x12x13xbf16>
    %transposed_38 = linalg.transpose ins(%collapsed_37 : tensor<1x6x13x12xbf16>) outs(%60 : tensor<1x6x12x13xbf16>) permutation = [0, 1, 3, 2] 
    %collapsed_39 = tensor.collapse_shape %51 [[0, 1], [2], [3]] : tensor<1x6x13x12xbf16> into tensor<6x13x12xbf16>
    %collapsed_40 = tensor.collapse_shape %transposed_38 [[0, 1], [2], [3]] : tensor<1x6x12x13xbf16> into tensor<6x12x13xbf16>
    %61 = tensor.empty() : tensor<6x13x13xf32>
    %62 = linalg.fill ins(%cst : f32) outs(%61 : tensor<6x13x13xf32>) -> tensor<6x13x13xf32>
    %63 = linalg.batch_matmul ins(%collapsed_39, %collapsed_40 : tensor<6x13x12xbf16>, tensor<6x12x13xbf16>) outs(%62 : tensor<6x13x13xf32>) -> tensor<6x13x13xf32>
    %64 = tensor.empty() : tensor<6x13x13xbf16>
    %65 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%63 : tensor<6x13x13xf32>) outs(%64 : tensor<6x13x13xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<6x13x13xbf16>
    %expanded_41 = tensor.expand_shape %65 [[0, 1], [2], [3]] output_shape [1, 6, 13, 13] : tensor<6x13x13xbf16> into tensor<1x6x13x13xbf16>
    %66 = tensor.empty() : tensor<1x6x13x13xbf16>
    %67 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_41 : tensor<1x6x13x13xbf16>) outs(%66 : tensor<1x6x13x13xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %135 = arith.truncf %cst_10 : f64 to bf16
      %136 = arith.mulf %in, %135 : bf16
      linalg.yield %136 : bf16
    } -> tensor<1x6x13x13xbf16>
    %68 = linalg.generic {indexing_maps = [#map9, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%67, %expanded_20 : tensor<1x6x13x13xbf16>, tensor<1x1x13x13xbf16>) outs(%66 : tensor<1x6x13x13xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.addf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x6x13x13xbf16>
    %69 = tensor.empty() : tensor<1x6x13x13xf32>
    %70 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%68 : tensor<1x6x13x13xbf16>) outs(%69 : tensor<1x6x13x13xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %135 = arith.extf %in : bf16 to f32
      linalg.yield %135 : f32
    } -> tensor<1x6x13x13xf32>
    %71 = tensor.empty() : tensor<1x6x13xi64>
    %72 = linalg.fill ins(%c0_i64 : i64) outs(%71 : tensor<1x6x13xi64>) -> tensor<1x6x13xi64>
    %73 = tensor.empty() : tensor<1x6x13xf32>
    %74 = linalg.fill ins(%cst_0 : f32) outs(%73 : tensor<1x6x13xf32>) -> tensor<1x6x13xf32>
    %75:2 = linalg.generic {indexing_maps = [#map9, #map13, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%70 : tensor<1x6x13x13xf32>) outs(%74, %72 : tensor<1x6x13xf32>, tensor<1x6x13xi64>) {
    ^bb0(%in: f32, %out: f32, %out_61: i64):
      %135 = linalg.index 3 : index
      %136 = arith.index_cast %135 : index to i64
      %137 = arith.maximumf %in, %out : f32
      %138 = arith.cmpf ogt, %in, %out : f32
      %139 = arith.select %138, %136, %out_61 : i64
      linalg.yield %137, %139 : f32, i64
    } -> (tensor<1x6x13xf32>, tensor<1x6x13xi64>)
    %expanded_42 = tensor.expand_shape %75#0 [[0], [1], [2, 3]] output_shape [1, 6, 13, 1] : tensor<1x6x13xf32> into tensor<1x6x13x1xf32>
    %76 = linalg.generic {indexing_maps = [#map9, #map14, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%70, %expanded_42 : tensor<1x6x13x13xf32>, tensor<1x6x13x1xf32>) outs(%69 : tensor<1x6x13x13xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %135 = arith.subf %in, %in_61 : f32
      linalg.yield %135 : f32
    } -> tensor<1x6x13x13xf32>
    %77 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%76 : tensor<1x6x13x13xf32>) outs(%69 : tensor<1x6x13x13xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = math.exp %in : f32
      linalg.yield %135 : f32
    } -> tensor<1x6x13x13xf32>
    %78 = tensor.empty() : tensor<1x6x13x1xf32>
    %79 = linalg.fill ins(%cst : f32) outs(%78 : tensor<1x6x13x1xf32>) -> tensor<1x6x13x1xf32>
    %80 = linalg.generic {indexing_maps = [#map9, #map14], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%77 : tensor<1x6x13x13xf32>) outs(%79 : tensor<1x6x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = arith.addf %in, %out : f32
      linalg.yield %135 : f32
    } -> tensor<1x6x13x1xf32>
    %81 = linalg.generic {indexing_maps = [#map9, #map14, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%77, %80 : tensor<1x6x13x13xf32>, tensor<1x6x13x1xf32>) outs(%69 : tensor<1x6x13x13xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %135 = arith.divf %in, %in_61 : f32
      linalg.yield %135 : f32
    } -> tensor<1x6x13x13xf32>
    %82 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%81 : tensor<1x6x13x13xf32>) outs(%66 : tensor<1x6x13x13xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<1x6x13x13xbf16>
    %collapsed_43 = tensor.collapse_shape %82 [[0, 1], [2], [3]] : tensor<1x6x13x13xbf16> into tensor<6x13x13xbf16>
    %collapsed_44 = tensor.collapse_shape %59 [[0, 1, 2], [3], [4]] : tensor<1x2x3x13x12xbf16> into tensor<6x13x12xbf16>
    %83 = tensor.empty() : tensor<6x13x12xf32>
    %84 = linalg.fill ins(%cst : f32) outs(%83 : tensor<6x13x12xf32>) -> tensor<6x13x12xf32>
    %85 = linalg.batch_matmul ins(%collapsed_43, %collapsed_44 : tensor<6x13x13xbf16>, tensor<6x13x12xbf16>) outs(%84 : tensor<6x13x12xf32>) -> tensor<6x13x12xf32>
    %86 = tensor.empty() : tensor<6x13x12xbf16>
    %87 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%85 : tensor<6x13x12xf32>) outs(%86 : tensor<6x13x12xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<6x13x12xbf16>
    %expanded_45 = tensor.expand_shape %87 [[0, 1], [2], [3]] output_shape [1, 6, 13, 12] : tensor<6x13x12xbf16> into tensor<1x6x13x12xbf16>
    %88 = tensor.empty() : tensor<1x13x6x12xbf16>
    %transposed_46 = linalg.transpose ins(%expanded_45 : tensor<1x6x13x12xbf16>) outs(%88 : tensor<1x13x6x12xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_47 = linalg.transpose ins(%cst_9 : tensor<72x72xbf16>) outs(%31 : tensor<72x72xbf16>) permutation = [1, 0] 
    %collapsed_48 = tensor.collapse_shape %transposed_46 [[0, 1], [2, 3]] : tensor<1x13x6x12xbf16> into tensor<13x72xbf16>
    %89 = linalg.matmul ins(%collapsed_48, %transposed_47 : tensor<13x72xbf16>, tensor<72x72xbf16>) outs(%33 : tensor<13x72xf32>) -> tensor<13x72xf32>
    %90 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%89 : tensor<13x72xf32>) outs(%35 : tensor<13x72xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<13x72xbf16>
    %expanded_49 = tensor.expand_shape %90 [[0, 1], [2]] output_shape [1, 13, 72] : tensor<13x72xbf16> into tensor<1x13x72xbf16>
    %91 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9, %expanded_49 : tensor<1x13x72xbf16>, tensor<1x13x72xbf16>) outs(%8 : tensor<1x13x72xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.addf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x72xbf16>
    %92 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%91 : tensor<1x13x72xbf16>) outs(%20 : tensor<1x13x72xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %135 = arith.extf %in : bf16 to f32
      linalg.yield %135 : f32
    } -> tensor<1x13x72xf32>
    %93 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%92 : tensor<1x13x72xf32>) outs(%20 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %135 : f32
    } -> tensor<1x13x72xf32>
    %94 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%93 : tensor<1x13x72xf32>) outs(%23 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = arith.addf %in, %out : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x1xf32>
    %95 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%94 : tensor<1x13x1xf32>) outs(%10 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = arith.divf %in, %cst_18 : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x1xf32>
    %96 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%95 : tensor<1x13x1xf32>) outs(%10 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = arith.truncf %cst_15 : f64 to f32
      %136 = arith.addf %in, %135 : f32
      linalg.yield %136 : f32
    } -> tensor<1x13x1xf32>
    %97 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%96 : tensor<1x13x1xf32>) outs(%10 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = math.rsqrt %in : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x1xf32>
    %98 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%92, %97 : tensor<1x13x72xf32>, tensor<1x13x1xf32>) outs(%20 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %135 = arith.mulf %in, %in_61 : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x72xf32>
    %99 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%98 : tensor<1x13x72xf32>) outs(%8 : tensor<1x13x72xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x72xbf16>
    %100 = linalg.generic {indexing_maps = [#map8, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_8, %99 : tensor<72xbf16>, tensor<1x13x72xbf16>) outs(%8 : tensor<1x13x72xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.mulf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x72xbf16>
    %101 = tensor.empty() : tensor<72x80xbf16>
    %transposed_50 = linalg.transpose ins(%cst_7 : tensor<80x72xbf16>) outs(%101 : tensor<72x80xbf16>) permutation = [1, 0] 
    %collapsed_51 = tensor.collapse_shape %100 [[0, 1], [2]] : tensor<1x13x72xbf16> into tensor<13x72xbf16>
    %102 = tensor.empty() : tensor<13x80xf32>
    %103 = linalg.fill ins(%cst : f32) outs(%102 : tensor<13x80xf32>) -> tensor<13x80xf32>
    %104 = linalg.matmul ins(%collapsed_51, %transposed_50 : tensor<13x72xbf16>, tensor<72x80xbf16>) outs(%103 : tensor<13x80xf32>) -> tensor<13x80xf32>
    %105 = tensor.empty() : tensor<13x80xbf16>
    %106 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%104 : tensor<13x80xf32>) outs(%105 : tensor<13x80xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<13x80xbf16>
    %expanded_52 = tensor.expand_shape %106 [[0, 1], [2]] output_shape [1, 13, 80] : tensor<13x80xbf16> into tensor<1x13x80xbf16>
    %107 = tensor.empty() : tensor<1x13x80xf32>
    %108 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_52 : tensor<1x13x80xbf16>) outs(%107 : tensor<1x13x80xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %135 = arith.extf %in : bf16 to f32
      linalg.yield %135 : f32
    } -> tensor<1x13x80xf32>
    %109 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%108 : tensor<1x13x80xf32>) outs(%107 : tensor<1x13x80xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = arith.negf %in : f32
      %136 = math.exp %135 : f32
      %137 = arith.addf %136, %cst_1 : f32
      %138 = arith.divf %cst_1, %137 : f32
      linalg.yield %138 : f32
    } -> tensor<1x13x80xf32>
    %110 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%108, %109 : tensor<1x13x80xf32>, tensor<1x13x80xf32>) outs(%107 : tensor<1x13x80xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %135 = arith.mulf %in, %in_61 : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x80xf32>
    %111 = tensor.empty() : tensor<1x13x80xbf16>
    %112 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%110 : tensor<1x13x80xf32>) outs(%111 : tensor<1x13x80xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x80xbf16>
    %transposed_53 = linalg.transpose ins(%cst_6 : tensor<80x72xbf16>) outs(%101 : tensor<72x80xbf16>) permutation = [1, 0] 
    %113 = linalg.matmul ins(%collapsed_51, %transposed_53 : tensor<13x72xbf16>, tensor<72x80xbf16>) outs(%103 : tensor<13x80xf32>) -> tensor<13x80xf32>
    %114 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%113 : tensor<13x80xf32>) outs(%105 : tensor<13x80xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<13x80xbf16>
    %expanded_54 = tensor.expand_shape %114 [[0, 1], [2]] output_shape [1, 13, 80] : tensor<13x80xbf16> into tensor<1x13x80xbf16>
    %115 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%112, %expanded_54 : tensor<1x13x80xbf16>, tensor<1x13x80xbf16>) outs(%111 : tensor<1x13x80xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.mulf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x80xbf16>
    %116 = tensor.empty() : tensor<80x72xbf16>
    %transposed_55 = linalg.transpose ins(%cst_5 : tensor<72x80xbf16>) outs(%116 : tensor<80x72xbf16>) permutation = [1, 0] 
    %collapsed_56 = tensor.collapse_shape %115 [[0, 1], [2]] : tensor<1x13x80xbf16> into tensor<13x80xbf16>
    %117 = linalg.matmul ins(%collapsed_56, %transposed_55 : tensor<13x80xbf16>, tensor<80x72xbf16>) outs(%33 : tensor<13x72xf32>) -> tensor<13x72xf32>
    %118 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%117 : tensor<13x72xf32>) outs(%35 : tensor<13x72xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<13x72xbf16>
    %expanded_57 = tensor.expand_shape %118 [[0, 1], [2]] output_shape [1, 13, 72] : tensor<13x72xbf16> into tensor<1x13x72xbf16>
    %119 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%91, %expanded_57 : tensor<1x13x72xbf16>, tensor<1x13x72xbf16>) outs(%8 : tensor<1x13x72xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.addf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x72xbf16>
    %120 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%119 : tensor<1x13x72xbf16>) outs(%20 : tensor<1x13x72xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %135 = arith.extf %in : bf16 to f32
      linalg.yield %135 : f32
    } -> tensor<1x13x72xf32>
    %121 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%120 : tensor<1x13x72xf32>) outs(%20 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %135 : f32
    } -> tensor<1x13x72xf32>
    %122 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%121 : tensor<1x13x72xf32>) outs(%23 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = arith.addf %in, %out : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x1xf32>
    %123 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%122 : tensor<1x13x1xf32>) outs(%10 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = arith.divf %in, %cst_18 : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x1xf32>
    %124 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%123 : tensor<1x13x1xf32>) outs(%10 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = arith.truncf %cst_15 : f64 to f32
      %136 = arith.addf %in, %135 : f32
      linalg.yield %136 : f32
    } -> tensor<1x13x1xf32>
    %125 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%124 : tensor<1x13x1xf32>) outs(%10 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %135 = math.rsqrt %in : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x1xf32>
    %126 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%120, %125 : tensor<1x13x72xf32>, tensor<1x13x1xf32>) outs(%20 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %135 = arith.mulf %in, %in_61 : f32
      linalg.yield %135 : f32
    } -> tensor<1x13x72xf32>
    %127 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%126 : tensor<1x13x72xf32>) outs(%8 : tensor<1x13x72xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x72xbf16>
    %128 = linalg.generic {indexing_maps = [#map8, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_4, %127 : tensor<72xbf16>, tensor<1x13x72xbf16>) outs(%8 : tensor<1x13x72xbf16>) {
    ^bb0(%in: bf16, %in_61: bf16, %out: bf16):
      %135 = arith.mulf %in, %in_61 : bf16
      linalg.yield %135 : bf16
    } -> tensor<1x13x72xbf16>
    %129 = tensor.empty() : tensor<72x101xbf16>
    %transposed_58 = linalg.transpose ins(%cst_17 : tensor<101x72xbf16>) outs(%129 : tensor<72x101xbf16>) permutation = [1, 0] 
    %collapsed_59 = tensor.collapse_shape %128 [[0, 1], [2]] : tensor<1x13x72xbf16> into tensor<13x72xbf16>
    %130 = tensor.empty() : tensor<13x101xf32>
    %131 = linalg.fill ins(%cst : f32) outs(%130 : tensor<13x101xf32>) -> tensor<13x101xf32>
    %132 = linalg.matmul ins(%collapsed_59, %transposed_58 : tensor<13x72xbf16>, tensor<72x101xbf16>) outs(%131 : tensor<13x101xf32>) -> tensor<13x101xf32>
    %133 = tensor.empty() : tensor<13x101xbf16>
    %134 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%132 : tensor<13x101xf32>) outs(%133 : tensor<13x101xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %135 = arith.truncf %in : f32 to bf16
      linalg.yield %135 : bf16
    } -> tensor<13x101xbf16>
    %expanded_60 = tensor.expand_shape %134 [[0, 1], [2]] output_shape [1, 13, 101] : tensor<13x101xbf16> into tensor<1x13x101xbf16>
    return %expanded_60 : tensor<1x13x101xbf16>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_6_torch.float32: "0x040000000000803F359D5C3E951E3E3D0AD7233C69310D3B5C5AF339"
    }
  }
#-}
