// RUN: fpq-opt %s --fpq-move-bf16-as-integers | FileCheck %s

// CHECK-LABEL: llvm.func @copy
// CHECK: %[[BITS:.*]] = llvm.load %{{.*}} -> vector<32xi16>
// CHECK: llvm.store %[[BITS]], %{{.*}} : vector<32xi16>
llvm.func @copy(%source: !llvm.ptr, %target: !llvm.ptr) {
  %0 = llvm.load %source : !llvm.ptr -> vector<32xbf16>
  llvm.store %0, %target : vector<32xbf16>, !llvm.ptr
  llvm.return
}

// CHECK-LABEL: llvm.func @negative_device
// CHECK-NEXT: llvm.load %{{.*}} -> bf16
gpu.module @kernels {
  llvm.func @negative_device(%source: !llvm.ptr) -> bf16 {
    %0 = llvm.load %source : !llvm.ptr -> bf16
    llvm.return %0 : bf16
  }
}
