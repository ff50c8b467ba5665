// Each processor gets its own instructions, and LLVM can select them.

// DEFINE: %{lower} = fpq-opt %s --fpq-lower-to-cpu
// DEFINE: %{assemble} = mlir-translate --mlir-to-llvmir | opt -O2 | llc | FileCheck %s
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=znver4" | %{assemble} --check-prefix=VBMI --implicit-check-not=vpmaddubsw
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=znver5" | %{assemble} --check-prefix=VBMI
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=cascadelake" | %{assemble} --check-prefix=VNNI --implicit-check-not=vpermb --implicit-check-not=vdpbf16ps
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=skylake-avx512" | %{assemble} --check-prefix=AVX512 --implicit-check-not=vpdpbusd
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=haswell" | %{assemble} --check-prefix=AVX2 --implicit-check-not=zmm --implicit-check-not=vpdpbusd
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=alderlake" | %{assemble} --check-prefix=AVXVNNI --implicit-check-not=zmm
// RUN: %{lower}="triple=aarch64-linux-gnu" | %{assemble} --check-prefix=NEON --implicit-check-not=sdot
// RUN: %{lower}="triple=aarch64-linux-gnu cpu=cortex-a76" | %{assemble} --check-prefix=DOTPROD --implicit-check-not=smmla
// RUN: %{lower}="triple=aarch64-linux-gnu cpu=neoverse-v1" | %{assemble} --check-prefix=I8MM

// VBMI-DAG: vpermb {{.*}}zmm
// VBMI-DAG: vpdpbusd {{.*}}zmm
// VBMI-DAG: vdpbf16ps {{.*}}zmm
// VNNI-DAG: vpshufb {{.*}}zmm
// VNNI-DAG: vpdpbusd {{.*}}zmm
// AVX512-DAG: vpmaddubsw {{.*}}zmm
// AVX512-DAG: vpermps {{.*}}zmm
// AVX512-DAG: vdivps {{.*}}zmm
// AVX2: vpmaddubsw {{.*}}ymm
// AVXVNNI: {vex} vpdpbusd {{.*}}ymm
// NEON: fmla v{{.*}}.4s
// DOTPROD: sdot
// I8MM: smmla

// DEFINE: %{optimize} = mlir-translate --mlir-to-llvmir | opt -O2 -S | FileCheck %s --check-prefix=AHEAD
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=znver4" | %{optimize} -D#DISTANCE=1024
// RUN: %{lower}="triple=x86_64-linux-gnu cpu=znver5" | %{optimize} -D#DISTANCE=4096
// AHEAD: getelementptr i8, ptr %{{.*}}, i64 [[#DISTANCE+64]]
// AHEAD-NEXT: @llvm.prefetch

// RUN: not %{lower}="cpu=pentium9" 2>&1 | FileCheck %s --check-prefix=CPU
// RUN: not %{lower}="triple=z80-cpm" 2>&1 | FileCheck %s --check-prefix=TRIPLE
// CPU: error: unknown processor 'pentium9'
// TRIPLE: error: triple 'z80-cpm' names no 64-bit little-endian CPU

!w = !fpq.tensor<64x64xf32, mxfp4>

func.func @main(%x: tensor<2x64xf32>, %w: !w, %c: tensor<2x64xf32>) -> tensor<2x64xf32> {
  %a = fpq.quantize %x : tensor<2x64xf32> -> !fpq.tensor<2x64xf32, int8>
  %y = fpq.matmul ins(%a, %w : !fpq.tensor<2x64xf32, int8>, !w) outs(%c : tensor<2x64xf32>) -> tensor<2x64xf32>
  %z = fpq.matmul ins(%y, %w : tensor<2x64xf32>, !w) outs(%c : tensor<2x64xf32>) -> tensor<2x64xf32>
  %h = arith.truncf %z : tensor<2x64xf32> to tensor<2x64xbf16>
  %r = fpq.matmul ins(%h, %w : tensor<2x64xbf16>, !w) outs(%c : tensor<2x64xf32>) -> tensor<2x64xf32>
  return %r : tensor<2x64xf32>
}
