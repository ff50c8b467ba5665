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
  func.func @main(%arg0: tensor<1x13xi64>) -> tensor<1x13x101xf32> {
    %c2_i64 = arith.constant 2 : i64
    %c0_i64 = arith.constant 0 : i64
    %c101 = arith.constant 101 : index
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %cst_1 = arith.constant 1.000000e+00 : f32
    %cst_2 = arith.constant dense<-3.40282347E+38> : tensor<f32>
    %cst_3 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_4 = arith.constant dense_resource<model.norm.weight> : tensor<72xf32>
    %cst_5 = arith.constant dense_resource<model.layers.0.mlp.down_proj.weight> : tensor<72x80xf32>
    %cst_6 = arith.constant dense_resource<model.layers.0.mlp.up_proj.weight> : tensor<80x72xf32>
    %cst_7 = arith.constant dense_resource<model.layers.0.mlp.gate_proj.weight> : tensor<80x72xf32>
    %cst_8 = arith.constant dense_resource<model.layers.0.post_attention_layernorm.weight> : tensor<72xf32>
    %cst_9 = arith.constant dense_resource<model.layers.0.self_attn.o_proj.weight> : tensor<72x72xf32>
    %cst_10 = arith.constant 0.28867513459481287 : f64
    %cst_11 = arith.constant dense_resource<model.layers.0.self_attn.v_proj.weight> : tensor<24x72xf32>
    %cst_12 = arith.constant dense_resource<model.layers.0.self_attn.k_proj.weight> : tensor<24x72xf32>
    %cst_13 = arith.constant dense_resource<model.layers.0.self_attn.q_proj.weight> : tensor<72x72xf32>
    %cst_14 = arith.constant dense_resource<model.layers.0.input_layernorm.weight> : tensor<72xf32>
    %cst_15 = arith.constant 9.9999999999999995E-7 : f64
    %cst_16 = arith.constant dense_resource<torch_tensor_6_torch.float32> : tensor<6xf32>
    %cst_17 = arith.constant dense_resource<model.embed_tokens.weight__lm_head.weight> : tensor<101x72xf32>
    %cst_18 = arith.constant 7.200000e+01 : f32
    %0 = tensor.empty() : tensor<13xi64>
    %1 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%0 : tensor<13xi64>) {
    ^bb0(%out: i64):
      %101 = linalg.index 0 : index
      %102 = arith.index_cast %101 : index to i64
      linalg.yield %102 : i64
    } -> tensor<13xi64>
    %expanded = tensor.expand_shape %1 [[0, 1]] output_shape [1, 13] : tensor<13xi64> into tensor<1x13xi64>
    %expanded_19 = tensor.expand_shape %1 [[0, 1]] output_shape [13, 1] : tensor<13xi64> into tensor<13x1xi64>
    %2 = tensor.empty() : tensor<13x13xi1>
    %3 = linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded, %expanded_19 : tensor<1x13xi64>, tensor<13x1xi64>) outs(%2 : tensor<13x13xi1>) {
    ^bb0(%in: i64, %in_61: i64, %out: i1):
      %101 = arith.cmpi sgt, %in, %in_61 : i64
      linalg.yield %101 : i1
    } -> tensor<13x13xi1>
    %4 = tensor.empty() : tensor<13x13xf32>
    %5 = linalg.generic {indexing_maps = [#map3, #map4, #map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%3, %cst_2, %cst_3 : tensor<13x13xi1>, tensor<f32>, tensor<f32>) outs(%4 : tensor<13x13xf32>) {
    ^bb0(%in: i1, %in_61: f32, %in_62: f32, %out: f32):
      %101 = arith.select %in, %in_61, %in_62 : f32
      linalg.yield %101 : f32
    } -> tensor<13x13xf32>
    %expanded_20 = tensor.expand_shape %5 [[0, 1, 2], [3]] output_shape [1, 1, 13, 13] : tensor<13x13xf32> into tensor<1x1x13x13xf32>
    %6 = tensor.empty() : tensor<1x13x72xf32>
    %7 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x13xi64>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: i64, %out: f32):
      %101 = arith.index_cast %in : i64 to index
      %102 = linalg.index 2 : index
      %103 = arith.cmpi slt, %101, %c101 : index
      cf.assert %103, "index must be smaller than dim size"
      %104 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %104, "index must be larger or equal to 0"
      %extracted = tensor.extract %cst_17[%101, %102] : tensor<101x72xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x13x72xf32>
    %expanded_21 = tensor.expand_shape %1 [[0, 1, 2]] output_shape [1, 13, 1] : tensor<13xi64> into tensor<1x13x1xi64>
    %8 = tensor.empty() : tensor<1x13x1xf32>
    %9 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_21 : tensor<1x13x1xi64>) outs(%8 : tensor<1x13x1xf32>) {
    ^bb0(%in: i64, %out: f32):
      %101 = arith.sitofp %in : i64 to f32
      linalg.yield %101 : f32
    } -> tensor<1x13x1xf32>
    %10 = tensor.empty() : tensor<1x13x6xf32>
    %11 = linalg.generic {indexing_maps = [#map7, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9, %cst_16 : tensor<1x13x1xf32>, tensor<6xf32>) outs(%10 : tensor<1x13x6xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x6xf32>
    %concat = tensor.concat dim(2) %11, %11 : (tensor<1x13x6xf32>, tensor<1x13x6xf32>) -> tensor<1x13x12xf32>
    %12 = tensor.empty() : tensor<1x13x12xf32>
    %13 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%concat : tensor<1x13x12xf32>) outs(%12 : tensor<1x13x12xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = math.cos %in : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x12xf32>
    %14 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%concat : tensor<1x13x12xf32>) outs(%12 : tensor<1x13x12xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = math.sin %in : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x12xf32>
    %15 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7 : tensor<1x13x72xf32>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %101 : f32
    } -> tensor<1x13x72xf32>
    %16 = linalg.fill ins(%cst : f32) outs(%8 : tensor<1x13x1xf32>) -> tensor<1x13x1xf32>
    %17 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%15 : tensor<1x13x72xf32>) outs(%16 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.addf %in, %out : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x1xf32>
    %18 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%17 : tensor<1x13x1xf32>) outs(%8 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.divf %in, %cst_18 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x1xf32>
    %19 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%18 : tensor<1x13x1xf32>) outs(%8 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.truncf %cst_15 : f64 to f32
      %102 = arith.addf %in, %101 : f32
      linalg.yield %102 : f32
    } -> tensor<1x13x1xf32>
    %20 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%19 : tensor<1x13x1xf32>) outs(%8 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = math.rsqrt %in : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x1xf32>
    %21 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7, %20 : tensor<1x13x72xf32>, tensor<1x13x1xf32>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x72xf32>
    %22 = linalg.generic {indexing_maps = [#map8, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_14, %21 : tensor<72xf32>, tensor<1x13x72xf32>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x72xf32>
    %23 = tensor.empty() : tensor<72x72xf32>
    %transposed = linalg.transpose ins(%cst_13 : tensor<72x72xf32>) outs(%23 : tensor<72x72xf32>) permutation = [1, 0] 
    %collapsed = tensor.collapse_shape %22 [[0, 1], [2]] : tensor<1x13x72xf32> into tensor<13x72xf32>
    %24 = tensor.empty() : tensor<13x72xf32>
    %25 = linalg.fill ins(%cst : f32) outs(%24 : tensor<13x72xf32>) -> tensor<13x72xf32>
    %26 = linalg.matmul ins(%collapsed, %transposed : tensor<13x72xf32>, tensor<72x72xf32>) outs(%25 : tensor<13x72xf32>) -> tensor<13x72xf32>
    %expanded_22 = tensor.expand_shape %26 [[0, 1], [2, 3]] output_shape [1, 13, 6, 12] : tensor<13x72xf32> into tensor<1x13x6x12xf32>
    %27 = tensor.empty() : tensor<1x6x13x12xf32>
    %transposed_23 = linalg.transpose ins(%expanded_22 : tensor<1x13x6x12xf32>) outs(%27 : tensor<1x6x13x12xf32>) permutation = [0, 2, 1, 3] 
    %28 = tensor.empty() : tensor<72x24xf32>
    %transposed_24 = linalg.transpose ins(%cst_12 : tensor<24x72xf32>) outs(%28 : tensor<72x24xf32>) permutation = [1, 0] 
    %29 = tensor.empty() : tensor<13x24xf32>
    %30 = linalg.fill ins(%cst : f32) outs(%29 : tensor<13x24xf32>) -> tensor<13x24xf32>
    %31 = linalg.matmul ins(%collapsed, %transposed_24 : tensor<13x72xf32>, tensor<72x24xf32>) outs(%30 : tensor<13x24xf32>) -> tensor<13x24xf32>
    %expanded_25 = tensor.expand_shape %31 [[0, 1], [2, 3]] output_shape [1, 13, 2, 12] : tensor<13x24xf32> into tensor<1x13x2x12xf32>
    %32 = tensor.empty() : tensor<1x2x13x12xf32>
    %transposed_26 = linalg.transpose ins(%expanded_25 : tensor<1x13x2x12xf32>) outs(%32 : tensor<1x2x13x12xf32>) permutation = [0, 2, 1, 3] 
    %transposed_27 = linalg.transpose ins(%cst_11 : tensor<24x72xf32>) outs(%28 : tensor<72x24xf32>) permutation = [1, 0] 
    %33 = linalg.matmul ins(%collapsed, %transposed_27 : tensor<13x72xf32>, tensor<72x24xf32>) outs(%30 : tensor<13x24xf32>) -> tensor<13x24xf32>
    %expanded_28 = tensor.expand_shape %33 [[0, 1], [2, 3]] output_shape [1, 13, 2, 12] : tensor<13x24xf32> into tensor<1x13x2x12xf32>
    %transposed_29 = linalg.transpose ins(%expanded_28 : tensor<1x13x2x12xf32>) outs(%32 : tensor<1x2x13x12xf32>) permutation = [0, 2, 1, 3] 
    %expanded_30 = tensor.expand_shape %13 [[0], [1, 2], [3]] output_shape [1, 1, 13, 12] : tensor<1x13x12xf32> into tensor<1x1x13x12xf32>
    %expanded_31 = tensor.expand_shape %14 [[0], [1, 2], [3]] output_shape [1, 1, 13, 12] : tensor<1x13x12xf32> into tensor<1x1x13x12xf32>
    %34 = linalg.generic {indexing_maps = [#map9, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_23, %expanded_30 : tensor<1x6x13x12xf32>, tensor<1x1x13x12xf32>) outs(%27 : tensor<1x6x13x12xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x6x13x12xf32>
    %extracted_slice = tensor.extract_slice %transposed_23[0, 0, 0, 0] [1, 6, 13, 6] [1, 1, 1, 1] : tensor<1x6x13x12xf32> to tensor<1x6x13x6xf32>
    %extracted_slice_32 = tensor.extract_slice %transposed_23[0, 0, 0, 6] [1, 6, 13, 6] [1, 1, 1, 1] : tensor<1x6x13x12xf32> to tensor<1x6x13x6xf32>
    %35 = tensor.empty() : tensor<1x6x13x6xf32>
    %36 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_32 : tensor<1x6x13x6xf32>) outs(%35 : tensor<1x6x13x6xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.negf %in : f32
      linalg.yield %101 : f32
    } -> tensor<1x6x13x6xf32>
    %concat_33 = tensor.concat dim(3) %36, %extracted_slice : (tensor<1x6x13x6xf32>, tensor<1x6x13x6xf32>) -> tensor<1x6x13x12xf32>
    %37 = linalg.generic {indexing_maps = [#map9, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_33, %expanded_31 : tensor<1x6x13x12xf32>, tensor<1x1x13x12xf32>) outs(%27 : tensor<1x6x13x12xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x6x13x12xf32>
    %38 = linalg.generic {indexing_maps = [#map9, #map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%34, %37 : tensor<1x6x13x12xf32>, tensor<1x6x13x12xf32>) outs(%27 : tensor<1x6x13x12xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.addf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x6x13x12xf32>
    %39 = linalg.generic {indexing_maps = [#map9, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_26, %expanded_30 : tensor<1x2x13x12xf32>, tensor<1x1x13x12xf32>) outs(%32 : tensor<1x2x13x12xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x2x13x12xf32>
    %extracted_slice_34 = tensor.extract_slice %transposed_26[0, 0, 0, 0] [1, 2, 13, 6] [1, 1, 1, 1] : tensor<1x2x13x12xf32> to tensor<1x2x13x6xf32>
    %extracted_slice_35 = tensor.extract_slice %transposed_26[0, 0, 0, 6] [1, 2, 13, 6] [1, 1, 1, 1] : tensor<1x2x13x12xf32> to tensor<1x2x13x6xf32>
    %40 = tensor.empty() : tensor<1x2x13x6xf32>
    %41 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_35 : tensor<1x2x13x6xf32>) outs(%40 : tensor<1x2x13x6xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.negf %in : f32
      linalg.yield %101 : f32
    } -> tensor<1x2x13x6xf32>
    %concat_36 = tensor.concat dim(3) %41, %extracted_slice_34 : (tensor<1x2x13x6xf32>, tensor<1x2x13x6xf32>) -> tensor<1x2x13x12xf32>
    %42 = linalg.generic {indexing_maps = [#map9, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_36, %expanded_31 : tensor<1x2x13x12xf32>, tensor<1x1x13x12xf32>) outs(%32 : tensor<1x2x13x12xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x2x13x12xf32>
    %43 = linalg.generic {indexing_maps = [#map9, #map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%39, %42 : tensor<1x2x13x12xf32>, tensor<1x2x13x12xf32>) outs(%32 : tensor<1x2x13x12xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.addf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x2x13x12xf32>
    %44 = tensor.empty() : tensor<1x2x3x13x12xf32>
    %45 = linalg.generic {indexing_maps = [#map11, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%43 : tensor<1x2x13x12xf32>) outs(%44 : tensor<1x2x3x13x12xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x2x3x13x12xf32>
    %collapsed_37 = tensor.collapse_shape %45 [[0], [1, 2], [3], [4]] : tensor<1x2x3x13x12xf32> into tensor<1x6x13x12xf32>
    %46 = linalg.generic {indexing_maps = [#map11, #map12], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%transposed_29 : tensor<1x2x13x12xf32>) outs(%44 : tensor<1x2x3x13x12xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x2x3x13x12xf32>
    %47 = tensor.empty() : tensor<1x6x12x13xf32>
    %transposed_38 = linalg.transpose ins(%collapsed_37 : tensor<1x6x13x12xf32>) outs(%47 : tensor<1x6x12x13xf32>) permutation = [0, 1, 3, 2] 
    %collapsed_39 = tensor.collapse_shape %38 [[0, 1], [2], [3]] : tensor<1x6x13x12xf32> into tensor<6x13x12xf32>
    %collapsed_40 = tensor.collapse_shape %transposed_38 [[0, 1], [2], [3]] : tensor<1x6x12x13xf32> into tensor<6x12x13xf32>
    %48 = tensor.empty() : tensor<6x13x13xf32>
    %49 = linalg.fill ins(%cst : f32) outs(%48 : tensor<6x13x13xf32>) -> tensor<6x13x13xf32>
    %50 = linalg.batch_matmul ins(%collapsed_39, %collapsed_40 : tensor<6x13x12xf32>, tensor<6x12x13xf32>) outs(%49 : tensor<6x13x13xf32>) -> tensor<6x13x13xf32>
    %expanded_41 = tensor.expand_shape %50 [[0, 1], [2], [3]] output_shape [1, 6, 13, 13] : tensor<6x13x13xf32> into tensor<1x6x13x13xf32>
    %51 = tensor.empty() : tensor<1x6x13x13xf32>
    %52 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_41 : tensor<1x6x13x13xf32>) outs(%51 : tensor<1x6x13x13xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.truncf %cst_10 : f64 to f32
      %102 = arith.mulf %in, %101 : f32
      linalg.yield %102 : f32
    } -> tensor<1x6x13x13xf32>
    %53 = linalg.generic {indexing_maps = [#map9, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%52, %expanded_20 : tensor<1x6x13x13xf32>, tensor<1x1x13x13xf32>) outs(%51 : tensor<1x6x13x13xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.addf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x6x13x13xf32>
    %54 = tensor.empty() : tensor<1x6x13xi64>
    %55 = linalg.fill ins(%c0_i64 : i64) outs(%54 : tensor<1x6x13xi64>) -> tensor<1x6x13xi64>
    %56 = tensor.empty() : tensor<1x6x13xf32>
    %57 = linalg.fill ins(%cst_0 : f32) outs(%56 : tensor<1x6x13xf32>) -> tensor<1x6x13xf32>
    %58:2 = linalg.generic {indexing_maps = [#map9, #map13, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%53 : tensor<1x6x13x13xf32>) outs(%57, %55 : tensor<1x6x13xf32>, tensor<1x6x13xi64>) {
    ^bb0(%in: f32, %out: f32, %out_61: i64):
      %101 = linalg.index 3 : index
      %102 = arith.index_cast %101 : index to i64
      %103 = arith.maximumf %in, %out : f32
      %104 = arith.cmpf ogt, %in, %out : f32
      %105 = arith.select %104, %102, %out_61 : i64
      linalg.yield %103, %105 : f32, i64
    } -> (tensor<1x6x13xf32>, tensor<1x6x13xi64>)
    %expanded_42 = tensor.expand_shape %58#0 [[0], [1], [2, 3]] output_shape [1, 6, 13, 1] : tensor<1x6x13xf32> into tensor<1x6x13x1xf32>
    %59 = linalg.generic {indexing_maps = [#map9, #map14, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%53, %expanded_42 : tensor<1x6x13x13xf32>, tensor<1x6x13x1xf32>) outs(%51 : tensor<1x6x13x13xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.subf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x6x13x13xf32>
    %60 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%59 : tensor<1x6x13x13xf32>) outs(%51 : tensor<1x6x13x13xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = math.exp %in : f32
      linalg.yield %101 : f32
    } -> tensor<1x6x13x13xf32>
    %61 = tensor.empty() : tensor<1x6x13x1xf32>
    %62 = linalg.fill ins(%cst : f32) outs(%61 : tensor<1x6x13x1xf32>) -> tensor<1x6x13x1xf32>
    %63 = linalg.generic {indexing_maps = [#map9, #map14], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%60 : tensor<1x6x13x13xf32>) outs(%62 : tensor<1x6x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.addf %in, %out : f32
      linalg.yield %101 : f32
    } -> tensor<1x6x13x1xf32>
    %64 = linalg.generic {indexing_maps = [#map9, #map14, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%60, %63 : tensor<1x6x13x13xf32>, tensor<1x6x13x1xf32>) outs(%51 : tensor<1x6x13x13xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.divf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x6x13x13xf32>
    %collapsed_43 = tensor.collapse_shape %64 [[0, 1], [2], [3]] : tensor<1x6x13x13xf32> into tensor<6x13x13xf32>
    %collapsed_44 = tensor.collapse_shape %46 [[0, 1, 2], [3], [4]] : tensor<1x2x3x13x12xf32> into tensor<6x13x12xf32>
    %65 = tensor.empty() : tensor<6x13x12xf32>
    %66 = linalg.fill ins(%cst : f32) outs(%65 : tensor<6x13x12xf32>) -> tensor<6x13x12xf32>
    %67 = linalg.batch_matmul ins(%collapsed_43, %collapsed_44 : tensor<6x13x13xf32>, tensor<6x13x12xf32>) outs(%66 : tensor<6x13x12xf32>) -> tensor<6x13x12xf32>
    %expanded_45 = tensor.expand_shape %67 [[0, 1], [2], [3]] output_shape [1, 6, 13, 12] : tensor<6x13x12xf32> into tensor<1x6x13x12xf32>
    %68 = tensor.empty() : tensor<1x13x6x12xf32>
    %transposed_46 = linalg.transpose ins(%expanded_45 : tensor<1x6x13x12xf32>) outs(%68 : tensor<1x13x6x12xf32>) permutation = [0, 2, 1, 3] 
    %transposed_47 = linalg.transpose ins(%cst_9 : tensor<72x72xf32>) outs(%23 : tensor<72x72xf32>) permutation = [1, 0] 
    %collapsed_48 = tensor.collapse_shape %transposed_46 [[0, 1], [2, 3]] : tensor<1x13x6x12xf32> into tensor<13x72xf32>
    %69 = linalg.matmul ins(%collapsed_48, %transposed_47 : tensor<13x72xf32>, tensor<72x72xf32>) outs(%25 : tensor<13x72xf32>) -> tensor<13x72xf32>
    %expanded_49 = tensor.expand_shape %69 [[0, 1], [2]] output_shape [1, 13, 72] : tensor<13x72xf32> into tensor<1x13x72xf32>
    %70 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7, %expanded_49 : tensor<1x13x72xf32>, tensor<1x13x72xf32>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.addf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x72xf32>
    %71 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%70 : tensor<1x13x72xf32>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %101 : f32
    } -> tensor<1x13x72xf32>
    %72 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%71 : tensor<1x13x72xf32>) outs(%16 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.addf %in, %out : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x1xf32>
    %73 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%72 : tensor<1x13x1xf32>) outs(%8 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.divf %in, %cst_18 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x1xf32>
    %74 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%73 : tensor<1x13x1xf32>) outs(%8 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.truncf %cst_15 : f64 to f32
      %102 = arith.addf %in, %101 : f32
      linalg.yield %102 : f32
    } -> tensor<1x13x1xf32>
    %75 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%74 : tensor<1x13x1xf32>) outs(%8 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = math.rsqrt %in : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x1xf32>
    %76 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%70, %75 : tensor<1x13x72xf32>, tensor<1x13x1xf32>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x72xf32>
    %77 = linalg.generic {indexing_maps = [#map8, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_8, %76 : tensor<72xf32>, tensor<1x13x72xf32>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x72xf32>
    %78 = tensor.empty() : tensor<72x80xf32>
    %transposed_50 = linalg.transpose ins(%cst_7 : tensor<80x72xf32>) outs(%78 : tensor<72x80xf32>) permutation = [1, 0] 
    %collapsed_51 = tensor.collapse_shape %77 [[0, 1], [2]] : tensor<1x13x72xf32> into tensor<13x72xf32>
    %79 = tensor.empty() : tensor<13x80xf32>
    %80 = linalg.fill ins(%cst : f32) outs(%79 : tensor<13x80xf32>) -> tensor<13x80xf32>
    %81 = linalg.matmul ins(%collapsed_51, %transposed_50 : tensor<13x72xf32>, tensor<72x80xf32>) outs(%80 : tensor<13x80xf32>) -> tensor<13x80xf32>
    %expanded_52 = tensor.expand_shape %81 [[0, 1], [2]] output_shape [1, 13, 80] : tensor<13x80xf32> into tensor<1x13x80xf32>
    %82 = tensor.empty() : tensor<1x13x80xf32>
    %83 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_52 : tensor<1x13x80xf32>) outs(%82 : tensor<1x13x80xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.negf %in : f32
      %102 = math.exp %101 : f32
      %103 = arith.addf %102, %cst_1 : f32
      %104 = arith.divf %cst_1, %103 : f32
      linalg.yield %104 : f32
    } -> tensor<1x13x80xf32>
    %84 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_52, %83 : tensor<1x13x80xf32>, tensor<1x13x80xf32>) outs(%82 : tensor<1x13x80xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x80xf32>
    %transposed_53 = linalg.transpose ins(%cst_6 : tensor<80x72xf32>) outs(%78 : tensor<72x80xf32>) permutation = [1, 0] 
    %85 = linalg.matmul ins(%collapsed_51, %transposed_53 : tensor<13x72xf32>, tensor<72x80xf32>) outs(%80 : tensor<13x80xf32>) -> tensor<13x80xf32>
    %expanded_54 = tensor.expand_shape %85 [[0, 1], [2]] output_shape [1, 13, 80] : tensor<13x80xf32> into tensor<1x13x80xf32>
    %86 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%84, %expanded_54 : tensor<1x13x80xf32>, tensor<1x13x80xf32>) outs(%82 : tensor<1x13x80xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x80xf32>
    %87 = tensor.empty() : tensor<80x72xf32>
    %transposed_55 = linalg.transpose ins(%cst_5 : tensor<72x80xf32>) outs(%87 : tensor<80x72xf32>) permutation = [1, 0] 
    %collapsed_56 = tensor.collapse_shape %86 [[0, 1], [2]] : tensor<1x13x80xf32> into tensor<13x80xf32>
    %88 = linalg.matmul ins(%collapsed_56, %transposed_55 : tensor<13x80xf32>, tensor<80x72xf32>) outs(%25 : tensor<13x72xf32>) -> tensor<13x72xf32>
    %expanded_57 = tensor.expand_shape %88 [[0, 1], [2]] output_shape [1, 13, 72] : tensor<13x72xf32> into tensor<1x13x72xf32>
    %89 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%70, %expanded_57 : tensor<1x13x72xf32>, tensor<1x13x72xf32>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.addf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x72xf32>
    %90 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%89 : tensor<1x13x72xf32>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %101 : f32
    } -> tensor<1x13x72xf32>
    %91 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%90 : tensor<1x13x72xf32>) outs(%16 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.addf %in, %out : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x1xf32>
    %92 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%91 : tensor<1x13x1xf32>) outs(%8 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.divf %in, %cst_18 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x1xf32>
    %93 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%92 : tensor<1x13x1xf32>) outs(%8 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = arith.truncf %cst_15 : f64 to f32
      %102 = arith.addf %in, %101 : f32
      linalg.yield %102 : f32
    } -> tensor<1x13x1xf32>
    %94 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%93 : tensor<1x13x1xf32>) outs(%8 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %101 = math.rsqrt %in : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x1xf32>
    %95 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%89, %94 : tensor<1x13x72xf32>, tensor<1x13x1xf32>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x72xf32>
    %96 = linalg.generic {indexing_maps = [#map8, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_4, %95 : tensor<72xf32>, tensor<1x13x72xf32>) outs(%6 : tensor<1x13x72xf32>) {
    ^bb0(%in: f32, %in_61: f32, %out: f32):
      %101 = arith.mulf %in, %in_61 : f32
      linalg.yield %101 : f32
    } -> tensor<1x13x72xf32>
    %97 = tensor.empty() : tensor<72x101xf32>
    %transposed_58 = linalg.transpose ins(%cst_17 : tensor<101x72xf32>) outs(%97 : tensor<72x101xf32>) permutation = [1, 0] 
    %collapsed_59 = tensor.collapse_shape %96 [[0, 1], [2]] : tensor<1x13x72xf32> into tensor<13x72xf32>
    %98 = tensor.empty() : tensor<13x101xf32>
    %99 = linalg.fill ins(%cst : f32) outs(%98 : tensor<13x101xf32>) -> tensor<13x101xf32>
    %100 = linalg.matmul ins(%collapsed_59, %transposed_58 : tensor<13x72xf32>, tensor<72x101xf32>) outs(%99 : tensor<13x101xf32>) -> tensor<13x101xf32>
    %expanded_60 = tensor.expand_shape %100 [[0, 1], [2]] output_shape [1, 13, 101] : tensor<13x101xf32> into tensor<1x13x101xf32>
    return %expanded_60 : tensor<1x13x101xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_6_torch.float32: "0x040000000000803F359D5C3E951E3E3D0AD7233C69310D3B5C5AF339"
    }
  }
#-}
