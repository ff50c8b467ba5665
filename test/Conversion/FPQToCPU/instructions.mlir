// Each processor gets its own instructions, and LLVM can select them.

// DEFINE: %{lower} = fpq-opt %s --fpq-lower-to-cpu
// DEFINE: %{assemble} = mlir-translate --mlir-to-llvmir | opt -O2 | llc | FileCheck %s
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=znver4" | %{assemble} --check-prefix=VBMI --implicit-check-not=vpmaddubsw
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=cascadelake" | %{assemble} --check-prefix=VNNI --implicit-check-not=vpermb
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=skylake-avx512" | %{assemble} --check-prefix=AVX512 --implicit-check-not=vpdpbusd
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=haswell" | %{assemble} --check-prefix=AVX2 --implicit-check-not=zmm
// RUN: %{lower}="triple=aarch64-linux-gnu" | %{assemble} --check-prefix=NEON

// VBMI-DAG: vpermb {{.*}}zmm
// VBMI-DAG: vpdpbusd {{.*}}zmm
// VNNI-DAG: vpshufb {{.*}}zmm
// VNNI-DAG: vpdpbusd {{.*}}zmm
// AVX512-DAG: vpmaddubsw {{.*}}zmm
// AVX512-DAG: vpermps {{.*}}zmm
// AVX512-DAG: vdivps {{.*}}zmm
// AVX2: vpmaddubsw {{.*}}ymm
// NEON: fmla v{{.*}}.4s

// RUN: not %{lower}="cpu=pentium9" 2>&1 | FileCheck %s --check-prefix=CPU
// RUN: not %{lower}="triple=z80-cpm" 2>&1 | FileCheck %s --check-prefix=TRIPLE
// CPU: error: unknown processor 'pentium9'
// TRIPLE: error: triple 'z80-cpm' names no 64-bit little-endian CPU

!w = !fpq.tensor<64x64xf32, mxfp4>

func.func @main(%x: tensor<2x64xf32>, %w: !w, %c: tensor<2x64xf32>) -> tensor<2x64xf32> {
  %a = fpq.quantize %x : tensor<2x64xf32> -> !fpq.tensor<2x64xf32, int8>
  %y = fpq.matmul ins(%a, %w : !fpq.tensor<2x64xf32, int8>, !w) outs(%c : tensor<2x64xf32>) -> tensor<2x64xf32>
  %z = fpq.matmul ins(%y, %w : tensor<2x64xf32>, !w) outs(%c : tensor<2x64xf32>) -> tensor<2x64xf32>
  return %z : tensor<2x64xf32>
}
