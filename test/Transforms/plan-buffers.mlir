// RUN: fpq-opt %s --fpq-plan-buffers --cse | FileCheck %s
// RUN: fpq-opt %s --fpq-plan-buffers=max-bytes=64 | FileCheck %s --check-prefix=SMALL

// SMALL: memref.alloc() : memref<20xf32>
// SMALL: memref.alloc() : memref<128xi8>

// The third takes the place of the first.
// CHECK-LABEL: func @three
// CHECK: %[[ARENA:.*]] = memref.alloc() : memref<192xi8>
// CHECK: memref.view %[[ARENA]][%c0][] : memref<192xi8> to memref<20xf32>
// CHECK: memref.view %[[ARENA]][%c128][] : memref<192xi8> to memref<3xf32>
// CHECK: memref.view %[[ARENA]][%c0][] : memref<192xi8> to memref<8xi32>
// CHECK: memref.dealloc %[[ARENA]]
// CHECK-NEXT: return
func.func @three(%x: f32, %i: i32) {
  %a = memref.alloc() : memref<20xf32>
  %b = memref.alloc() : memref<3xf32>
  linalg.fill ins(%x : f32) outs(%a : memref<20xf32>)
  memref.dealloc %a : memref<20xf32>
  %c = memref.alloc() : memref<8xi32>
  linalg.fill ins(%x : f32) outs(%b : memref<3xf32>)
  linalg.fill ins(%i : i32) outs(%c : memref<8xi32>)
  memref.dealloc %b : memref<3xf32>
  memref.dealloc %c : memref<8xi32>
  return
}

// CHECK-LABEL: func @negative_dynamic_large_or_returned
// CHECK-NOT: memref.view
func.func @negative_dynamic_large_or_returned(%n: index) -> memref<4xf32> {
  %a = memref.alloc(%n) : memref<?xf32>
  %b = memref.alloc() : memref<1000000xf32>
  %c = memref.alloc() : memref<4xf32>
  memref.dealloc %a : memref<?xf32>
  memref.dealloc %b : memref<1000000xf32>
  return %c : memref<4xf32>
}
