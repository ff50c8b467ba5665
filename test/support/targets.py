"""The targets that the matmul tests run on."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import optimize, run

HOST_FLAGS = set(Path("/proc/cpuinfo").read_text().split())

# The two instructions that set later AVX-512 chips apart, from Intel's manual.
EMULATIONS = {
    "llvm.x86.avx512.vpdpbusd.512": """
      func.func private @NAME(%sums: vector<16xi32>, %u: vector<64xi8>,
                              %s: vector<64xi8>) -> vector<16xi32> {
        %a = arith.extui %u : vector<64xi8> to vector<64xi32>
        %b = arith.extsi %s : vector<64xi8> to vector<64xi32>
        %p = arith.muli %a, %b : vector<64xi32>
        %even, %odd = vector.deinterleave %p : vector<64xi32> -> vector<32xi32>
        %pairs = arith.addi %even, %odd : vector<32xi32>
        %low, %high = vector.deinterleave %pairs : vector<32xi32> -> vector<16xi32>
        %quads = arith.addi %low, %high : vector<16xi32>
        %result = arith.addi %sums, %quads : vector<16xi32>
        return %result : vector<16xi32>
      }""",
    "llvm.x86.avx512.permvar.qi.512": """
      func.func private @NAME(%table: vector<64xi8>, %indices: vector<64xi8>)
          -> vector<64xi8> attributes {no_inline} {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c64 = arith.constant 64 : index
        %result = scf.for %i = %c0 to %c64 step %c1 iter_args(%v = %table)
            -> vector<64xi8> {
          %byte = vector.extract %indices[%i] : i8 from vector<64xi8>
          %index = arith.index_castui %byte : i8 to index
          %low = arith.remui %index, %c64 : index
          %value = vector.extract %table[%low] : i8 from vector<64xi8>
          %next = vector.insert %value, %v[%i] : i8 into vector<64xi8>
          scf.yield %next : vector<64xi8>
        }
        return %result : vector<64xi8>
      }""",
}


@dataclass
class Target:
    flags: tuple = ()

    def run(self, module, folder):
        return module.run(folder, *self.flags)


@dataclass
class X86:
    """Runs natively if this machine can, or else with `EMULATIONS`."""

    cpu: str
    needs: frozenset = frozenset()
    emulable: frozenset = frozenset()

    def run(self, module, folder):
        if platform.machine() != "x86_64" or not self.needs <= HOST_FLAGS:
            pytest.skip(f"this machine cannot run code for {self.cpu}")
        if self.emulable <= HOST_FLAGS:
            return module.run(folder, f"--cpu={self.cpu}")
        text = optimize(
            str(module),
            f"--fpq-set-processor=cpu={self.cpu}",
            "--canonicalize",
            "--fpq-pack-weights",
            "--fpq-matmul-to-kernels",
        )
        for intrinsic, function in EMULATIONS.items():
            name = "emulated_" + intrinsic.replace(".", "_")
            text = text.replace(
                f'llvm.call_intrinsic "{intrinsic}"', f"func.call @{name}"
            )
            definition = function.replace("NAME", name)
            text = re.sub(r"(?m)^(module .*\{)$", rf"\1{definition}", text)
        return run(folder, text, module.inputs, len(module.results))


AVX512 = frozenset({"avx512bw", "avx512vl"})

KERNEL_TARGETS = {
    "portable": X86("x86-64-v2", frozenset({"sse4_2"})),
    "avx2": X86("haswell", frozenset({"avx2", "fma"})),
    "avx512": X86("skylake-avx512", AVX512),
    "vnni": X86("cascadelake", AVX512, frozenset({"avx512_vnni"})),
    "vbmi": X86("icelake-server", AVX512, frozenset({"avx512_vnni", "avx512vbmi"})),
}
TARGETS = {
    "reference": Target(("--target=reference",)),
    "host": Target(),
} | KERNEL_TARGETS
