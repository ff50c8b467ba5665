// RUN: fpq-opt %s --fpq-split-tensors | FileCheck %s --implicit-check-not=fpq.

!q = !fpq.tensor<8x64xf32, nvfp4>

// CHECK-LABEL: @callee
// CHECK-SAME: (tensor<8x32xi8>, tensor<8x4xi8>, tensor<f32>) -> (tensor<8x32xi8>, tensor<8x4xi8>, tensor<f32>)
func.func private @callee(!q) -> !q

// CHECK-LABEL: @control_flow
func.func @control_flow(%q: !q, %n: index, %flag: i1) -> !q {
  // CHECK: %{{.*}}:3 = scf.for
  %r = scf.for %i = %n to %n step %n iter_args(%carried = %q) -> !q {
    // CHECK: %{{.*}}:3 = func.call @callee
    %next = func.call @callee(%carried) : (!q) -> !q
    scf.yield %next : !q
  }
  // CHECK-COUNT-3: arith.select
  %s = arith.select %flag, %q, %r : !q
  cf.br ^exit(%s : !q)
  // CHECK: ^bb1(%{{.*}}: tensor<8x32xi8>, %{{.*}}: tensor<8x4xi8>, %{{.*}}: tensor<f32>):
^exit(%t: !q):
  return %t : !q
}

// CHECK-LABEL: @dynamic_argument
// CHECK-SAME: (%{{.*}}: tensor<?x?xi8>, %{{.*}}: tensor<?x?xi8>, %[[K:.*]]: index)
// CHECK: cf.assert %{{.*}}, "the shape of a quantized tensor does not fit its data"
// CHECK: cf.assert %{{.*}}, "the shape of a quantized tensor does not fit its scales"
// CHECK: return %[[K]]
func.func @dynamic_argument(%q: !fpq.tensor<?x?xf32, mxfp4>) -> index {
  %c1 = arith.constant 1 : index
  %k = fpq.dim %q, %c1 : !fpq.tensor<?x?xf32, mxfp4>
  return %k : index
}

// CHECK-LABEL: @negative_floats
// CHECK-SAME: (%[[X:.*]]: tensor<8xf32>) -> tensor<8xf32>
// CHECK-NEXT: return %[[X]]
func.func @negative_floats(%x: tensor<8xf32>) -> tensor<8xf32> {
  return %x : tensor<8xf32>
}
