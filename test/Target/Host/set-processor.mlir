// RUN: fpq-opt %s --fpq-set-processor="triple=aarch64-linux-gnu cpu=cortex-a76" | FileCheck %s
// RUN: not fpq-opt %s --fpq-set-processor="triple=aarch64-linux-gnu cpu=haswell" 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// The module's other attributes stay.
// CHECK: module attributes {fpq.cpu = "cortex-a76", fpq.features = "", llvm.target_triple = "aarch64-unknown-linux-gnu", user.note}
// UNKNOWN: error: unknown processor 'haswell' for aarch64
module attributes {user.note} {}
