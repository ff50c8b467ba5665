// RUN: fpq-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{unknown scheme 'mxfp5'; the known ones are mxfp4, mxfp6_e2m3}}
func.func private @f(!fpq.tensor<8x64xf32, mxfp5>)

// -----
// expected-error @below {{unknown fpq type 'e9m9'; the known ones are tensor, codebook, e2m1}}
func.func private @f(!fpq.e9m9)

// -----
// expected-error @below {{expected ','}}
func.func private @f(!fpq.tensor<8x64xf32>)

// -----
// expected-error @below {{expected '<'}}
func.func private @f(!fpq.tensor<8x64xf32, 4>)

// -----
// expected-error @below {{to stand for f32, bf16 or f16, but got 'i32'}}
func.func private @c1(!fpq.tensor<8x64xi32, mxfp4>)

// -----
// expected-error @below {{expected a mxfp4 tensor of rank 1 or more, but got rank 0}}
func.func private @c2_scalar(!fpq.tensor<f32, mxfp4>)

// -----
// expected-error @below {{expected a fp8_block tensor of rank 2 or more, but got rank 1}}
func.func private @c2_block_rank(!fpq.tensor<64xf32, fp8_block>)

// -----
// expected-error @below {{expected at most 2^48 elements}}
func.func private @c3(!fpq.tensor<4294967296x4294967296xf32, mxfp4>)

// -----
// expected-error @below {{a step of 24 elements does not divide the block}}
func.func private @c4(!fpq.tensor<8x64xf32, mxfp4, packed<columns = 32, word = 32, step = 24>>)

// -----
// expected-error @below {{expected a positive block size or '*', but got 0}}
func.func private @f(!fpq.tensor<64xf32, <i4, block = [0], scale = f32>>)

// -----
// expected-error @below {{a scale needs a block shape}}
func.func private @f(!fpq.tensor<64xf32, <i4, scale = f32>>)

// -----
// expected-error @below {{a block shape needs a scale type}}
func.func private @f(!fpq.tensor<64xf32, <i4, block = [32]>>)

// -----
// expected-error @below {{a global scale needs block scales under it}}
func.func private @f(!fpq.tensor<64xf32, <i4, global = f32>>)

// -----
// expected-error @below {{a scale must be a float of 8 bits or more}}
func.func private @f(!fpq.tensor<64xf32, <i4, block = [32], scale = i8>>)

// -----
// expected-error @below {{'f8E8M0FNU' has no sign and no zero, so it can only be a scale}}
func.func private @f(!fpq.tensor<64xf32, <!fpq.e8m0>>)

// -----
// expected-error @below {{expected a narrow float, an integer of 2 to 8 bits or a codebook, but got 'f64'}}
func.func private @f(!fpq.tensor<64xf32, <f64>>)

// -----
// expected-error @below {{'block' is given twice}}
func.func private @f(!fpq.tensor<64xf32, <i4, block = [32], block = [16]>>)

// -----
// expected-error @below {{expected a codebook of 1 to 256 values, but got 0}}
func.func private @f(!fpq.codebook<[]>)

// -----
// expected-error @below {{codebook entry 1 is not finite}}
func.func private @f(!fpq.codebook<[1.0, 0x7FC00000]>)

// -----
// expected-error @below {{codebook holds only zeros}}
func.func private @f(!fpq.codebook<[0.0, -0.0]>)

// -----
// expected-error @below {{a zero point or an offset needs an unsigned integer element}}
func.func private @f(!fpq.tensor<64xf32, <f4E2M1FN, block = [32], scale = f16, zero_point = i8>>)

// -----
// expected-error @below {{'ui4' has no negative values without 'zero_point = i8'}}
func.func private @f(!fpq.tensor<64xf32, <ui4, block = [32], scale = f16>>)

// -----
// expected-error @below {{a zero point needs one level of f16, bf16 or f32 scales}}
func.func private @f(!fpq.tensor<64xf32, <ui4, block = [32], scale = f8E8M0FNU, zero_point = i8>>)

// -----
// expected-error @below {{expected a block size of 1 to 1048576, but got 1048577}}
func.func private @f(!fpq.tensor<64xf32, <i4, block = [1048577], scale = f32>>)

// -----
// expected-error @below {{af4's values depend on the block size}}
func.func private @f(!fpq.tensor<64xf32, <!fpq.af4, block = [*], scale = f32>>)

// -----
// expected-error @below {{'bf16' elements take no scale}}
func.func private @f(!fpq.tensor<64xf32, <bf16, block = [32], scale = f32>>)

// -----
// expected-error @below {{nested scales must be f32, with no global scale}}
func.func private @f(!fpq.tensor<64xf32, <i4, block = [32], scale = f16, nested = 256>>)

// -----
// expected-error @below {{expected 'global' or 'divisor', but got both}}
func.func private @f(!fpq.tensor<64xf32, <i4, block = [32], scale = f16, global = f32, divisor = f32>>)

// -----
// expected-error @below {{needs blocks that stay within one}}
func.func private @f(!fpq.tensor<64xf32, <i4, block = [2, 2, 32], scale = f16, global = f32 per_matrix>>)

// -----

// expected-error @below {{unknown scheme 'mxfp5'}}
module attributes {test.scheme = #fpq.scheme<mxfp5>} {}

// -----

// expected-error @below {{a zero point must be an i8}}
module attributes {test.scheme = #fpq.scheme<ui4, block = [32], scale = f16, zero_point = f16>} {}

// -----

// expected-error @below {{a scale needs a block shape, of rank 1 to 16}}
module attributes {test.scheme = #fpq.scheme<i4, block = [2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2], scale = f16>} {}

// -----

// expected-error @below {{an offset must have the scale's type}}
func.func private @f(!fpq.tensor<64xf32, <ui4, block = [32], scale = f16, offset = f32>>)

// -----

// expected-error @below {{expected 'zero_point' or 'offset', but got both}}
func.func private @f(!fpq.tensor<64xf32, <ui4, block = [32], scale = f16, offset = f16, zero_point = i8>>)

// -----

// expected-error @below {{an offset needs one level of f16 scales, or a super-block}}
func.func private @f(!fpq.tensor<64xf32, <ui4, block = [32], scale = f32, offset = f32>>)

// -----

// expected-error @below {{offsets and super-blocks need blocks of one size along a row}}
func.func private @f(!fpq.tensor<64xf32, <ui4, block = [*], scale = f16, offset = f16>>)

// -----

// expected-error @below {{a super-block needs integer or codebook elements, and integer scales}}
func.func private @f(!fpq.tensor<64xf32, <i4, block = [32], scale = f16, super_block = 256>>)

// -----

// expected-error @below {{a super-block has one f16 scale}}
func.func private @f(!fpq.tensor<64xf32, <i4, block = [32], scale = i8, global = f32, super_block = 256>>)

// -----

// expected-error @below {{have at most 14 bits together}}
func.func private @f(!fpq.tensor<64xf32, <i8, block = [32], scale = i8, super_block = 256>>)

// -----

// expected-error @below {{a super-block must hold whole blocks, whose scales fill whole bytes}}
func.func private @f(!fpq.tensor<64xf32, <i4, block = [32], scale = i6, super_block = 64>>)
