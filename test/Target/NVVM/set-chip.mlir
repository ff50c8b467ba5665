// RUN: fpq-opt %s --fpq-set-chip=chip=sm_90 | FileCheck %s
// RUN: not fpq-opt %s --fpq-set-chip=chip=gfx90a 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// The module's other attributes stay.
// CHECK: module attributes {fpq.chip = "sm_90", user.note}
// UNKNOWN: error: unknown chip 'gfx90a'
module attributes {user.note} {}
