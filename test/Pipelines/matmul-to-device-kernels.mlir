// RUN: fpq-opt %s --fpq-set-chip=chip=sm_89 --fpq-pack-device-weights --fpq-matmul-to-device-kernels | FileCheck %s
// RUN: fpq-opt %s --fpq-set-chip=chip=sm_89 --fpq-pack-device-weights --fpq-matmul-to-device-kernels="schedule=3 splits=2" | FileCheck %s --check-prefix=TUNED
// The last block of a tile adds the parts, so one launch is all.
// TUNED: fpq.launch @fpq_matmul{{.*}}splits = 2
// TUNED-NOT: fpq.launch

!q = !fpq.tensor<64x256xbf16, mxfp4>

// CHECK-LABEL: func @tensor_cores
// CHECK-NOT: fpq.matmul
// CHECK: fpq.launch @fpq_matmul
// CHECK-NOT: fpq.matmul
func.func @tensor_cores(%x: tensor<8x256xbf16>, %c: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %w = fpq.constant [dense<1> : tensor<64x128xi8>, dense<127> : tensor<64x8xi8>] : !q
  %y = fpq.matmul ins(%x, %w : tensor<8x256xbf16>, !q) outs(%c : tensor<8x64xf32>) -> tensor<8x64xf32>
  return %y : tensor<8x64xf32>
}

// CHECK-LABEL: func @negative_linalg
// CHECK-NEXT: linalg.matmul
func.func @negative_linalg(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %y = linalg.matmul ins(%x, %x : tensor<8x8xf32>, tensor<8x8xf32>) outs(%x : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK: func private @fpq_matmul
// CHECK: mma.sync
