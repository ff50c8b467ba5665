// RUN: fpq-opt %s --split-input-file --verify-diagnostics \
// RUN:   --fpq-set-processor="triple=x86_64-linux-gnu cpu=haswell" --fpq-finalize-llvm | FileCheck %s

// CHECK: llvm.func @fpqFree(!llvm.ptr){{$}}
llvm.func @_mlir_memref_to_llvm_free(!llvm.ptr)

// CHECK: llvm.func @negative_declaration(){{$}}
llvm.func @negative_declaration()

// CHECK: llvm.func internal @helper() attributes {{.*}}target_cpu = "haswell"
llvm.func @helper() attributes {sym_visibility = "private"} {
  llvm.return
}

// CHECK: llvm.func @main({{.*}} attributes {target_cpu = "haswell"}
// CHECK-NEXT: llvm.call @fpqFree
llvm.func @main(%buffer: !llvm.ptr) {
  llvm.call @_mlir_memref_to_llvm_free(%buffer) : (!llvm.ptr) -> ()
  llvm.return
}

// -----
llvm.func @other_dialect(%x: f32) -> f32 {
  // expected-error @below {{'math.exp' of the math dialect, with the type '(f32) -> f32', has no lowering to the CPU}}
  %y = math.exp %x : f32
  llvm.return %y : f32
}
