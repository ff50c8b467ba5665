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
#map9 = affine_map<(d0, d1) -> (d1)>
#map10 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map11 = affine_map<(d0, d1, d2, d3) -> (d0, 0, d2, d3)>
#map12 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map13 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
module {
  func.func @main(%arg0: tensor<1x13xi64>) -> tensor<1x13x101xf32> {
    %c3_i64 = arith.constant 3 : i64
    %c0_i64 = arith.constant 0 : i64
    %c101 = arith.constant 101 : index
    %c16 = arith.constant 16 : index
    %cst = arith.constant 0.000000e+00 : f64
    %cst_0 = arith.constant 0.000000e+00 : f32
    %cst_1 = arith.constant 0xFF800000 : f32
    %cst_2 = arith.constant dense<-3.40282347E+38> : tensor<f32>
    %cst_3 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_4 = arith.constant dense_resource<transformer.ln_f.bias> : tensor<48xf32>
    %cst_5 = arith.constant dense_resource<transformer.ln_f.weight> : tensor<48xf32>
    %cst_6 = arith.constant dense_resource<transformer.h.0.mlp.c_proj.bias> : tensor<48xf32>
    %cst_7 = arith.constant dense_resource<transformer.h.0.mlp.c_proj.weight> : tensor<192x48xf32>
    %cst_8 = arith.constant 0.79788456080286541 : f64
    %cst_9 = arith.constant 4.471500e-02 : f64
    %cst_10 = arith.constant dense_resource<transformer.h.0.mlp.c_fc.bias> : tensor<192xf32>
    %cst_11 = arith.constant dense_resource<transformer.h.0.mlp.c_fc.weight> : tensor<48x192xf32>
    %cst_12 = arith.constant dense_resource<transformer.h.0.ln_2.bias> : tensor<48xf32>
    %cst_13 = arith.constant dense_resource<transformer.h.0.ln_2.weight> : tensor<48xf32>
    %cst_14 = arith.constant dense_resource<transformer.h.0.attn.c_proj.bias> : tensor<48xf32>
    %cst_15 = arith.constant dense_resource<transformer.h.0.attn.c_proj.weight> : tensor<48x48xf32>
    %cst_16 = arith.constant 0.28867513459481287 : f64
    %cst_17 = arith.constant dense_resource<transformer.h.0.attn.c_attn.bias> : tensor<144xf32>
    %cst_18 = arith.constant dense_resource<transformer.h.0.attn.c_attn.weight> : tensor<48x144xf32>
    %cst_19 = arith.constant dense_resource<transformer.h.0.ln_1.bias> : tensor<48xf32>
    %cst_20 = arith.constant dense_resource<transformer.h.0.ln_1.weight> : tensor<48xf32>
    %cst_21 = arith.constant 1.000000e-05 : f64
    %cst_22 = arith.constant dense_resource<transformer.wpe.weight> : tensor<16x48xf32>
    %cst_23 = arith.constant dense_resource<transformer.wte.weight__lm_head.weight> : tensor<101x48xf32>
    %cst_24 = arith.constant 4.800000e+01 : f64
    %cst_25 = arith.constant 4.800000e+01 : f32
    %cst_26 = arith.constant 5.000000e-01 : f32
    %cst_27 = arith.constant 1.000000e+00 : f32
    %0 = tensor.empty() : tensor<13xi64>
    %1 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%0 : tensor<13xi64>) {
    ^bb0(%out: i64):
      %119 = linalg.index 0 : index
      %120 = arith.index_cast %119 : index to i64
      linalg.yield %120 : i64
    } -> tensor<13xi64>
    %expanded = tensor.expand_shape %1 [[0, 1]] output_shape [1, 13] : tensor<13xi64> into tensor<1x13xi64>
    %expanded_28 = tensor.expand_shape %1 [[0, 1]] output_shape [13, 1] : tensor<13xi64> into tensor<13x1xi64>
    %2 = tensor.empty() : tensor<13x13xi1>
    %3 = linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded, %expanded_28 : tensor<1x13xi64>, tensor<13x1xi64>) outs(%2 : tensor<13x13xi1>) {
    ^bb0(%in: i64, %in_55: i64, %out: i1):
      %119 = arith.cmpi sgt, %in, %in_55 : i64
      linalg.yield %119 : i1
    } -> tensor<13x13xi1>
    %4 = tensor.empty() : tensor<13x13xf32>
    %5 = linalg.generic {indexing_maps = [#map3, #map4, #map4, #map3], iterator_types = ["parallel", "parallel"]} ins(%3, %cst_2, %cst_3 : tensor<13x13xi1>, tensor<f32>, tensor<f32>) outs(%4 : tensor<13x13xf32>) {
    ^bb0(%in: i1, %in_55: f32, %in_56: f32, %out: f32):
      %119 = arith.select %in, %in_55, %in_56 : f32
      linalg.yield %119 : f32
    } -> tensor<13x13xf32>
    %expanded_29 = tensor.expand_shape %5 [[0, 1, 2], [3]] output_shape [1, 1, 13, 13] : tensor<13x13xf32> into tensor<1x1x13x13xf32>
    %6 = tensor.empty() : tensor<1x13x48xf32>
    %7 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x13xi64>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: i64, %out: f32):
      %119 = arith.index_cast %in : i64 to index
      %120 = linalg.index 2 : index
      %121 = arith.cmpi slt, %119, %c101 : index
      cf.assert %121, "index must be smaller than dim size"
      %122 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %122, "index must be larger or equal to 0"
      %extracted = tensor.extract %cst_23[%119, %120] : tensor<101x48xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x13x48xf32>
    %8 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded : tensor<1x13xi64>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: i64, %out: f32):
      %119 = arith.index_cast %in : i64 to index
      %120 = linalg.index 2 : index
      %121 = arith.cmpi slt, %119, %c16 : index
      cf.assert %121, "index must be smaller than dim size"
      %122 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %122, "index must be larger or equal to 0"
      %extracted = tensor.extract %cst_22[%119, %120] : tensor<16x48xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x13x48xf32>
    %9 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7, %8 : tensor<1x13x48xf32>, tensor<1x13x48xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %10 = tensor.empty() : tensor<1x13x48xf64>
    %11 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9 : tensor<1x13x48xf32>) outs(%10 : tensor<1x13x48xf64>) {
    ^bb0(%in: f32, %out: f64):
      %119 = arith.extf %in : f32 to f64
      linalg.yield %119 : f64
    } -> tensor<1x13x48xf64>
    %12 = tensor.empty() : tensor<1x13x1xf64>
    %13 = linalg.fill ins(%cst : f64) outs(%12 : tensor<1x13x1xf64>) -> tensor<1x13x1xf64>
    %14 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%11 : tensor<1x13x48xf64>) outs(%13 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.addf %in, %out : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %15 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%14 : tensor<1x13x1xf64>) outs(%12 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.divf %in, %cst_24 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %16 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%11, %15 : tensor<1x13x48xf64>, tensor<1x13x1xf64>) outs(%10 : tensor<1x13x48xf64>) {
    ^bb0(%in: f64, %in_55: f64, %out: f64):
      %119 = arith.subf %in, %in_55 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x48xf64>
    %17 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%16, %16 : tensor<1x13x48xf64>, tensor<1x13x48xf64>) outs(%10 : tensor<1x13x48xf64>) {
    ^bb0(%in: f64, %in_55: f64, %out: f64):
      %119 = arith.mulf %in, %in_55 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x48xf64>
    %18 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%17 : tensor<1x13x48xf64>) outs(%13 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.addf %in, %out : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %19 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%18 : tensor<1x13x1xf64>) outs(%12 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.divf %in, %cst_24 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %20 = tensor.empty() : tensor<1x13x1xf32>
    %21 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%19 : tensor<1x13x1xf64>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %119 = arith.truncf %in : f64 to f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %22 = linalg.fill ins(%cst_0 : f32) outs(%20 : tensor<1x13x1xf32>) -> tensor<1x13x1xf32>
    %23 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%9 : tensor<1x13x48xf32>) outs(%22 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.addf %in, %out : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %24 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%23 : tensor<1x13x1xf32>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.divf %in, %cst_25 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %25 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%21 : tensor<1x13x1xf32>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.truncf %cst_21 : f64 to f32
      %120 = arith.addf %in, %119 : f32
      linalg.yield %120 : f32
    } -> tensor<1x13x1xf32>
    %26 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%25 : tensor<1x13x1xf32>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = math.rsqrt %in : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %27 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9, %24 : tensor<1x13x48xf32>, tensor<1x13x1xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.subf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %28 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%27, %26 : tensor<1x13x48xf32>, tensor<1x13x1xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.mulf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %29 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%28, %cst_20 : tensor<1x13x48xf32>, tensor<48xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.mulf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %30 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%29, %cst_19 : tensor<1x13x48xf32>, tensor<48xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %collapsed = tensor.collapse_shape %30 [[0, 1], [2]] : tensor<1x13x48xf32> into tensor<13x48xf32>
    %31 = tensor.empty() : tensor<13x144xf32>
    %32 = linalg.fill ins(%cst_0 : f32) outs(%31 : tensor<13x144xf32>) -> tensor<13x144xf32>
    %33 = linalg.matmul ins(%collapsed, %cst_18 : tensor<13x48xf32>, tensor<48x144xf32>) outs(%32 : tensor<13x144xf32>) -> tensor<13x144xf32>
    %34 = linalg.generic {indexing_maps = [#map9, #map3], iterator_types = ["parallel", "parallel"]} ins(%cst_17 : tensor<144xf32>) outs(%31 : tensor<13x144xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<13x144xf32>
    %35 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%33, %34 : tensor<13x144xf32>, tensor<13x144xf32>) outs(%31 : tensor<13x144xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<13x144xf32>
    %expanded_30 = tensor.expand_shape %35 [[0, 1], [2]] output_shape [1, 13, 144] : tensor<13x144xf32> into tensor<1x13x144xf32>
    %extracted_slice = tensor.extract_slice %expanded_30[0, 0, 0] [1, 13, 48] [1, 1, 1] : tensor<1x13x144xf32> to tensor<1x13x48xf32>
    %extracted_slice_31 = tensor.extract_slice %expanded_30[0, 0, 48] [1, 13, 48] [1, 1, 1] : tensor<1x13x144xf32> to tensor<1x13x48xf32>
    %extracted_slice_32 = tensor.extract_slice %expanded_30[0, 0, 96] [1, 13, 48] [1, 1, 1] : tensor<1x13x144xf32> to tensor<1x13x48xf32>
    %expanded_33 = tensor.expand_shape %extracted_slice_31 [[0], [1], [2, 3]] output_shape [1, 13, 4, 12] : tensor<1x13x48xf32> into tensor<1x13x4x12xf32>
    %expanded_34 = tensor.expand_shape %extracted_slice_32 [[0], [1], [2, 3]] output_shape [1, 13, 4, 12] : tensor<1x13x48xf32> into tensor<1x13x4x12xf32>
    %36 = tensor.empty() : tensor<1x4x13x12xf32>
    %transposed = linalg.transpose ins(%expanded_34 : tensor<1x13x4x12xf32>) outs(%36 : tensor<1x4x13x12xf32>) permutation = [0, 2, 1, 3] 
    %expanded_35 = tensor.expand_shape %extracted_slice [[0], [1], [2, 3]] output_shape [1, 13, 4, 12] : tensor<1x13x48xf32> into tensor<1x13x4x12xf32>
    %transposed_36 = linalg.transpose ins(%expanded_35 : tensor<1x13x4x12xf32>) outs(%36 : tensor<1x4x13x12xf32>) permutation = [0, 2, 1, 3] 
    %37 = tensor.empty() : tensor<1x4x12x13xf32>
    %transposed_37 = linalg.transpose ins(%expanded_33 : tensor<1x13x4x12xf32>) outs(%37 : tensor<1x4x12x13xf32>) permutation = [0, 2, 3, 1] 
    %collapsed_38 = tensor.collapse_shape %transposed_36 [[0, 1], [2], [3]] : tensor<1x4x13x12xf32> into tensor<4x13x12xf32>
    %collapsed_39 = tensor.collapse_shape %transposed_37 [[0, 1], [2], [3]] : tensor<1x4x12x13xf32> into tensor<4x12x13xf32>
    %38 = tensor.empty() : tensor<4x13x13xf32>
    %39 = linalg.fill ins(%cst_0 : f32) outs(%38 : tensor<4x13x13xf32>) -> tensor<4x13x13xf32>
    %40 = linalg.batch_matmul ins(%collapsed_38, %collapsed_39 : tensor<4x13x12xf32>, tensor<4x12x13xf32>) outs(%39 : tensor<4x13x13xf32>) -> tensor<4x13x13xf32>
    %expanded_40 = tensor.expand_shape %40 [[0, 1], [2], [3]] output_shape [1, 4, 13, 13] : tensor<4x13x13xf32> into tensor<1x4x13x13xf32>
    %41 = tensor.empty() : tensor<1x4x13x13xf32>
    %42 = linalg.generic {indexing_maps = [#map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_40 : tensor<1x4x13x13xf32>) outs(%41 : tensor<1x4x13x13xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.truncf %cst_16 : f64 to f32
      %120 = arith.mulf %in, %119 : f32
      linalg.yield %120 : f32
    } -> tensor<1x4x13x13xf32>
    %43 = linalg.generic {indexing_maps = [#map10, #map11, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%42, %expanded_29 : tensor<1x4x13x13xf32>, tensor<1x1x13x13xf32>) outs(%41 : tensor<1x4x13x13xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x4x13x13xf32>
    %44 = tensor.empty() : tensor<1x4x13xi64>
    %45 = linalg.fill ins(%c0_i64 : i64) outs(%44 : tensor<1x4x13xi64>) -> tensor<1x4x13xi64>
    %46 = tensor.empty() : tensor<1x4x13xf32>
    %47 = linalg.fill ins(%cst_1 : f32) outs(%46 : tensor<1x4x13xf32>) -> tensor<1x4x13xf32>
    %48:2 = linalg.generic {indexing_maps = [#map10, #map12, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%43 : tensor<1x4x13x13xf32>) outs(%47, %45 : tensor<1x4x13xf32>, tensor<1x4x13xi64>) {
    ^bb0(%in: f32, %out: f32, %out_55: i64):
      %119 = linalg.index 3 : index
      %120 = arith.index_cast %119 : index to i64
      %121 = arith.maximumf %in, %out : f32
      %122 = arith.cmpf ogt, %in, %out : f32
      %123 = arith.select %122, %120, %out_55 : i64
      linalg.yield %121, %123 : f32, i64
    } -> (tensor<1x4x13xf32>, tensor<1x4x13xi64>)
    %expanded_41 = tensor.expand_shape %48#0 [[0], [1], [2, 3]] output_shape [1, 4, 13, 1] : tensor<1x4x13xf32> into tensor<1x4x13x1xf32>
    %49 = linalg.generic {indexing_maps = [#map10, #map13, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%43, %expanded_41 : tensor<1x4x13x13xf32>, tensor<1x4x13x1xf32>) outs(%41 : tensor<1x4x13x13xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.subf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x4x13x13xf32>
    %50 = linalg.generic {indexing_maps = [#map10, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%49 : tensor<1x4x13x13xf32>) outs(%41 : tensor<1x4x13x13xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = math.exp %in : f32
      linalg.yield %119 : f32
    } -> tensor<1x4x13x13xf32>
    %51 = tensor.empty() : tensor<1x4x13x1xf32>
    %52 = linalg.fill ins(%cst_0 : f32) outs(%51 : tensor<1x4x13x1xf32>) -> tensor<1x4x13x1xf32>
    %53 = linalg.generic {indexing_maps = [#map10, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%50 : tensor<1x4x13x13xf32>) outs(%52 : tensor<1x4x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.addf %in, %out : f32
      linalg.yield %119 : f32
    } -> tensor<1x4x13x1xf32>
    %54 = linalg.generic {indexing_maps = [#map10, #map13, #map10], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%50, %53 : tensor<1x4x13x13xf32>, tensor<1x4x13x1xf32>) outs(%41 : tensor<1x4x13x13xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.divf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x4x13x13xf32>
    %collapsed_42 = tensor.collapse_shape %54 [[0, 1], [2], [3]] : tensor<1x4x13x13xf32> into tensor<4x13x13xf32>
    %collapsed_43 = tensor.collapse_shape %transposed [[0, 1], [2], [3]] : tensor<1x4x13x12xf32> into tensor<4x13x12xf32>
    %55 = tensor.empty() : tensor<4x13x12xf32>
    %56 = linalg.fill ins(%cst_0 : f32) outs(%55 : tensor<4x13x12xf32>) -> tensor<4x13x12xf32>
    %57 = linalg.batch_matmul ins(%collapsed_42, %collapsed_43 : tensor<4x13x13xf32>, tensor<4x13x12xf32>) outs(%56 : tensor<4x13x12xf32>) -> tensor<4x13x12xf32>
    %expanded_44 = tensor.expand_shape %57 [[0, 1], [2], [3]] output_shape [1, 4, 13, 12] : tensor<4x13x12xf32> into tensor<1x4x13x12xf32>
    %58 = tensor.empty() : tensor<1x13x4x12xf32>
    %transposed_45 = linalg.transpose ins(%expanded_44 : tensor<1x4x13x12xf32>) outs(%58 : tensor<1x13x4x12xf32>) permutation = [0, 2, 1, 3] 
    %collapsed_46 = tensor.collapse_shape %transposed_45 [[0, 1], [2, 3]] : tensor<1x13x4x12xf32> into tensor<13x48xf32>
    %59 = tensor.empty() : tensor<13x48xf32>
    %60 = linalg.fill ins(%cst_0 : f32) outs(%59 : tensor<13x48xf32>) -> tensor<13x48xf32>
    %61 = linalg.matmul ins(%collapsed_46, %cst_15 : tensor<13x48xf32>, tensor<48x48xf32>) outs(%60 : tensor<13x48xf32>) -> tensor<13x48xf32>
    %62 = linalg.generic {indexing_maps = [#map9, #map3], iterator_types = ["parallel", "parallel"]} ins(%cst_14 : tensor<48xf32>) outs(%59 : tensor<13x48xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<13x48xf32>
    %63 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%61, %62 : tensor<13x48xf32>, tensor<13x48xf32>) outs(%59 : tensor<13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<13x48xf32>
    %expanded_47 = tensor.expand_shape %63 [[0, 1], [2]] output_shape [1, 13, 48] : tensor<13x48xf32> into tensor<1x13x48xf32>
    %64 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_47, %9 : tensor<1x13x48xf32>, tensor<1x13x48xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %65 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%64 : tensor<1x13x48xf32>) outs(%10 : tensor<1x13x48xf64>) {
    ^bb0(%in: f32, %out: f64):
      %119 = arith.extf %in : f32 to f64
      linalg.yield %119 : f64
    } -> tensor<1x13x48xf64>
    %66 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%65 : tensor<1x13x48xf64>) outs(%13 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.addf %in, %out : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %67 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%66 : tensor<1x13x1xf64>) outs(%12 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.divf %in, %cst_24 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %68 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%65, %67 : tensor<1x13x48xf64>, tensor<1x13x1xf64>) outs(%10 : tensor<1x13x48xf64>) {
    ^bb0(%in: f64, %in_55: f64, %out: f64):
      %119 = arith.subf %in, %in_55 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x48xf64>
    %69 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%68, %68 : tensor<1x13x48xf64>, tensor<1x13x48xf64>) outs(%10 : tensor<1x13x48xf64>) {
    ^bb0(%in: f64, %in_55: f64, %out: f64):
      %119 = arith.mulf %in, %in_55 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x48xf64>
    %70 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%69 : tensor<1x13x48xf64>) outs(%13 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.addf %in, %out : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %71 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%70 : tensor<1x13x1xf64>) outs(%12 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.divf %in, %cst_24 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %72 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%71 : tensor<1x13x1xf64>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %119 = arith.truncf %in : f64 to f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %73 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%64 : tensor<1x13x48xf32>) outs(%22 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.addf %in, %out : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %74 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%73 : tensor<1x13x1xf32>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.divf %in, %cst_25 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %75 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%72 : tensor<1x13x1xf32>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.truncf %cst_21 : f64 to f32
      %120 = arith.addf %in, %119 : f32
      linalg.yield %120 : f32
    } -> tensor<1x13x1xf32>
    %76 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%75 : tensor<1x13x1xf32>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = math.rsqrt %in : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %77 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%64, %74 : tensor<1x13x48xf32>, tensor<1x13x1xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.subf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %78 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%77, %76 : tensor<1x13x48xf32>, tensor<1x13x1xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.mulf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %79 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%78, %cst_13 : tensor<1x13x48xf32>, tensor<48xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.mulf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %80 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%79, %cst_12 : tensor<1x13x48xf32>, tensor<48xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %collapsed_48 = tensor.collapse_shape %80 [[0, 1], [2]] : tensor<1x13x48xf32> into tensor<13x48xf32>
    %81 = tensor.empty() : tensor<13x192xf32>
    %82 = linalg.fill ins(%cst_0 : f32) outs(%81 : tensor<13x192xf32>) -> tensor<13x192xf32>
    %83 = linalg.matmul ins(%collapsed_48, %cst_11 : tensor<13x48xf32>, tensor<48x192xf32>) outs(%82 : tensor<13x192xf32>) -> tensor<13x192xf32>
    %84 = linalg.generic {indexing_maps = [#map9, #map3], iterator_types = ["parallel", "parallel"]} ins(%cst_10 : tensor<192xf32>) outs(%81 : tensor<13x192xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<13x192xf32>
    %85 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%83, %84 : tensor<13x192xf32>, tensor<13x192xf32>) outs(%81 : tensor<13x192xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<13x192xf32>
    %expanded_49 = tensor.expand_shape %85 [[0, 1], [2]] output_shape [1, 13, 192] : tensor<13x192xf32> into tensor<1x13x192xf32>
    %86 = tensor.empty() : tensor<1x13x192xf32>
    %87 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_49 : tensor<1x13x192xf32>) outs(%86 : tensor<1x13x192xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.mulf %in, %cst_26 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x192xf32>
    %88 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_49 : tensor<1x13x192xf32>) outs(%86 : tensor<1x13x192xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = math.fpowi %in, %c3_i64 : f32, i64
      linalg.yield %119 : f32
    } -> tensor<1x13x192xf32>
    %89 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%88 : tensor<1x13x192xf32>) outs(%86 : tensor<1x13x192xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.truncf %cst_9 : f64 to f32
      %120 = arith.mulf %in, %119 : f32
      linalg.yield %120 : f32
    } -> tensor<1x13x192xf32>
    %90 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_49, %89 : tensor<1x13x192xf32>, tensor<1x13x192xf32>) outs(%86 : tensor<1x13x192xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x192xf32>
    %91 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%90 : tensor<1x13x192xf32>) outs(%86 : tensor<1x13x192xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.truncf %cst_8 : f64 to f32
      %120 = arith.mulf %in, %119 : f32
      linalg.yield %120 : f32
    } -> tensor<1x13x192xf32>
    %92 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%91 : tensor<1x13x192xf32>) outs(%86 : tensor<1x13x192xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = math.tanh %in : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x192xf32>
    %93 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%92 : tensor<1x13x192xf32>) outs(%86 : tensor<1x13x192xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.addf %in, %cst_27 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x192xf32>
    %94 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%87, %93 : tensor<1x13x192xf32>, tensor<1x13x192xf32>) outs(%86 : tensor<1x13x192xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.mulf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x192xf32>
    %collapsed_50 = tensor.collapse_shape %94 [[0, 1], [2]] : tensor<1x13x192xf32> into tensor<13x192xf32>
    %95 = linalg.matmul ins(%collapsed_50, %cst_7 : tensor<13x192xf32>, tensor<192x48xf32>) outs(%60 : tensor<13x48xf32>) -> tensor<13x48xf32>
    %96 = linalg.generic {indexing_maps = [#map9, #map3], iterator_types = ["parallel", "parallel"]} ins(%cst_6 : tensor<48xf32>) outs(%59 : tensor<13x48xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<13x48xf32>
    %97 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%95, %96 : tensor<13x48xf32>, tensor<13x48xf32>) outs(%59 : tensor<13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<13x48xf32>
    %expanded_51 = tensor.expand_shape %97 [[0, 1], [2]] output_shape [1, 13, 48] : tensor<13x48xf32> into tensor<1x13x48xf32>
    %98 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%64, %expanded_51 : tensor<1x13x48xf32>, tensor<1x13x48xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %99 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%98 : tensor<1x13x48xf32>) outs(%10 : tensor<1x13x48xf64>) {
    ^bb0(%in: f32, %out: f64):
      %119 = arith.extf %in : f32 to f64
      linalg.yield %119 : f64
    } -> tensor<1x13x48xf64>
    %100 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%99 : tensor<1x13x48xf64>) outs(%13 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.addf %in, %out : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %101 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%100 : tensor<1x13x1xf64>) outs(%12 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.divf %in, %cst_24 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %102 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%99, %101 : tensor<1x13x48xf64>, tensor<1x13x1xf64>) outs(%10 : tensor<1x13x48xf64>) {
    ^bb0(%in: f64, %in_55: f64, %out: f64):
      %119 = arith.subf %in, %in_55 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x48xf64>
    %103 = linalg.generic {indexing_maps = [#map6, #map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%102, %102 : tensor<1x13x48xf64>, tensor<1x13x48xf64>) outs(%10 : tensor<1x13x48xf64>) {
    ^bb0(%in: f64, %in_55: f64, %out: f64):
      %119 = arith.mulf %in, %in_55 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x48xf64>
    %104 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%103 : tensor<1x13x48xf64>) outs(%13 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.addf %in, %out : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %105 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%104 : tensor<1x13x1xf64>) outs(%12 : tensor<1x13x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %119 = arith.divf %in, %cst_24 : f64
      linalg.yield %119 : f64
    } -> tensor<1x13x1xf64>
    %106 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%105 : tensor<1x13x1xf64>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %119 = arith.truncf %in : f64 to f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %107 = linalg.generic {indexing_maps = [#map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%98 : tensor<1x13x48xf32>) outs(%22 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.addf %in, %out : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %108 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%107 : tensor<1x13x1xf32>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.divf %in, %cst_25 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %109 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%106 : tensor<1x13x1xf32>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = arith.truncf %cst_21 : f64 to f32
      %120 = arith.addf %in, %119 : f32
      linalg.yield %120 : f32
    } -> tensor<1x13x1xf32>
    %110 = linalg.generic {indexing_maps = [#map6, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%109 : tensor<1x13x1xf32>) outs(%20 : tensor<1x13x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %119 = math.rsqrt %in : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x1xf32>
    %111 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%98, %108 : tensor<1x13x48xf32>, tensor<1x13x1xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.subf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %112 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%111, %110 : tensor<1x13x48xf32>, tensor<1x13x1xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.mulf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %113 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%112, %cst_5 : tensor<1x13x48xf32>, tensor<48xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.mulf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %114 = linalg.generic {indexing_maps = [#map6, #map8, #map6], iterator_types = ["parallel", "parallel", "parallel"]} ins(%113, %cst_4 : tensor<1x13x48xf32>, tensor<48xf32>) outs(%6 : tensor<1x13x48xf32>) {
    ^bb0(%in: f32, %in_55: f32, %out: f32):
      %119 = arith.addf %in, %in_55 : f32
      linalg.yield %119 : f32
    } -> tensor<1x13x48xf32>
    %115 = tensor.empty() : tensor<48x101xf32>
    %transposed_52 = linalg.transpose ins(%cst_23 : tensor<101x48xf32>) outs(%115 : tensor<48x101xf32>) permutation = [1, 0] 
    %collapsed_53 = tensor.collapse_shape %114 [[0, 1], [2]] : tensor<1x13x48xf32> into tensor<13x48xf32>
    %116 = tensor.empty() : tensor<13x101xf32>
    %117 = linalg.fill ins(%cst_0 : f32) outs(%116 : tensor<13x101xf32>) -> tensor<13x101xf32>
    %118 = linalg.matmul ins(%collapsed_53, %transposed_52 : tensor<13x48xf32>, tensor<48x101xf32>) outs(%117 : tensor<13x101xf32>) -> tensor<13x101xf32>
    %expanded_54 = tensor.expand_shape %118 [[0, 1], [2]] output_shape [1, 13, 101] : tensor<13x101xf32> into tensor<1x13x101xf32>
    return %expanded_54 : tensor<1x13x101xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
    }
  }
#-}
