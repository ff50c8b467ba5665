// RUN: rm -rf %t && mkdir %t
// RUN: fpq-compile %s --emit=llvm | FileCheck %s --check-prefix=LLVM
// RUN: fpq-compile %s --triple=aarch64-linux-gnu --cpu=cortex-a76 -o %t/m.s
// RUN: FileCheck %s --check-prefix=ASM < %t/m.s
// RUN: fpq-compile %s -o %t/m.o
// RUN: llvm-nm --extern-only --defined-only %t/m.o | FileCheck %s --check-prefix=OBJ --implicit-check-not=" T "

// LLVM: define {{.*}}ptr @fpq_main(
// ASM: fmla
// OBJ: T m_free
// OBJ-NEXT: T m_main
// OBJ-NEXT: T m_set_loop
// OBJ-NEXT: T m_set_threads

// A refusal leaves the old output.
// RUN: not fpq-compile %s --cpu=pentium9 -o %t/m.s 2>&1 | FileCheck %s --check-prefix=CPU
// RUN: FileCheck %s --check-prefix=ASM < %t/m.s
// RUN: not fpq-compile %s -o %t/m.bin 2>&1 | FileCheck %s --check-prefix=FORMAT
// RUN: not fpq-compile %s -o %t/absent/m.o 2>&1 | FileCheck %s --check-prefix=FOLDER
// RUN: echo | not fpq-compile - --emit=obj 2>&1 | FileCheck %s --check-prefix=EMPTY

// CPU: error: unknown processor 'pentium9'
// FORMAT: error: expected --emit=
// FOLDER: error: '{{.*}}absent/m.o': No such file or directory
// EMPTY: error: the module has no public function to compile

func.func @main(%x: tensor<2x64xf32>, %c: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %w = fpq.constant [dense<1> : tensor<8x32xi8>, dense<127> : tensor<8x2xi8>] : !fpq.tensor<8x64xf32, mxfp4>
  %y = fpq.matmul ins(%x, %w : tensor<2x64xf32>, !fpq.tensor<8x64xf32, mxfp4>)
                  outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}
