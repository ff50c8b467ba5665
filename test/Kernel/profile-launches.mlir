// RUN: fpq-opt %s --fpq-profile-launches | FileCheck %s

// CHECK: fpq.launches = [{kernel = "kernel", layer = "up.weight", location = {{.*}}, plan = #fpq.plan<engine = "f32">}, {kernel = "kernel", layer = "norm", location =
memref.global "private" constant @weight : memref<4xi8> = dense_resource<up.weight.packed.data_0123abcd>
func.func private @kernel(!llvm.ptr, !llvm.ptr, index, !llvm.ptr)

// CHECK-LABEL: func @main
// CHECK: call @fpqStartTimer()
// CHECK-NEXT: fpq.launch
// CHECK-NEXT: %[[FIRST:.*]] = arith.constant 0 : i64
// CHECK-NEXT: call @fpqStopTimer(%[[FIRST]])
func.func @main(%tiles: index, %x: memref<4xi8>) {
  %weight = memref.get_global @weight : memref<4xi8>
  fpq.launch @kernel tiles(%tiles) scratch(0) {fpq.plan = #fpq.plan<engine = "f32">} ins(%weight : memref<4xi8>) outs(%x : memref<4xi8>)
  fpq.launch @kernel tiles(%tiles) scratch(0) ins(%x : memref<4xi8>) outs(%x : memref<4xi8>) loc("norm")
  return
}
