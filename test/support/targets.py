"""The targets that the matmul tests run on."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

import foreign
import gpu
import oracle
from harness import optimize, run

HOST = platform.machine()
HOST_FLAGS = set(Path("/proc/cpuinfo").read_text().split())

# The instructions that set later chips apart, as Intel's manual defines them.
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
    "llvm.x86.avx512.vpermi2var.qi.512": """
      func.func private @NAME(%low: vector<64xi8>, %indices: vector<64xi8>,
                              %high: vector<64xi8>) -> vector<64xi8> {
        %a = call @emulated_llvm_x86_avx512_permvar_qi_512(%low, %indices)
            : (vector<64xi8>, vector<64xi8>) -> vector<64xi8>
        %b = call @emulated_llvm_x86_avx512_permvar_qi_512(%high, %indices)
            : (vector<64xi8>, vector<64xi8>) -> vector<64xi8>
        %bit = arith.constant dense<64> : vector<64xi8>
        %picked = arith.andi %indices, %bit : vector<64xi8>
        %is_high = arith.cmpi eq, %picked, %bit : vector<64xi8>
        %result = arith.select %is_high, %b, %a : vector<64xi1>, vector<64xi8>
        return %result : vector<64xi8>
      }""",
    "llvm.x86.avx512bf16.dpbf16ps.512": """
      func.func private @flush(%x: vector<16xf32>) -> vector<16xf32> {
        %least = arith.constant dense<0x00800000> : vector<16xf32>
        %zero = arith.constant dense<0.0> : vector<16xf32>
        %magnitude = math.absf %x : vector<16xf32>
        %tiny = arith.cmpf olt, %magnitude, %least : vector<16xf32>
        %result = arith.select %tiny, %zero, %x : vector<16xi1>, vector<16xf32>
        return %result : vector<16xf32>
      }
      func.func private @fma(%x: vector<16xf32>, %y: vector<16xf32>,
                             %z: vector<16xf32>) -> vector<16xf32> {
        %a = call @flush(%x) : (vector<16xf32>) -> vector<16xf32>
        %b = call @flush(%y) : (vector<16xf32>) -> vector<16xf32>
        %sum = vector.fma %a, %b, %z : vector<16xf32>
        %result = call @flush(%sum) : (vector<16xf32>) -> vector<16xf32>
        return %result : vector<16xf32>
      }
      func.func private @NAME(%sums: vector<16xf32>, %x: vector<32xbf16>,
                              %y: vector<32xbf16>) -> vector<16xf32> {
        %a = arith.extf %x : vector<32xbf16> to vector<32xf32>
        %b = arith.extf %y : vector<32xbf16> to vector<32xf32>
        %a0, %a1 = vector.deinterleave %a : vector<32xf32> -> vector<16xf32>
        %b0, %b1 = vector.deinterleave %b : vector<32xf32> -> vector<16xf32>
        %half = call @fma(%a1, %b1, %sums)
            : (vector<16xf32>, vector<16xf32>, vector<16xf32>) -> vector<16xf32>
        %result = call @fma(%a0, %b0, %half)
            : (vector<16xf32>, vector<16xf32>, vector<16xf32>) -> vector<16xf32>
        return %result : vector<16xf32>
      }""",
}
EMULATIONS["llvm.x86.avx512.vpdpbusd.256"] = re.sub(
    r"vector<(\d+)",
    lambda match: f"vector<{int(match[1]) // 2}",
    EMULATIONS["llvm.x86.avx512.vpdpbusd.512"],
)


class Processor:
    # The rows of activations that take its schedules for few, and for many.
    few, many = (1, 2, 3), (7, 11, 13)

    def find_skip_reason(self):
        """Returns why this machine cannot run the target, or None if it can."""
        return None

    def slack(self, weights, activations, dtype, m, k):
        return 0


@dataclass
class Target(Processor):
    flags: tuple = ()

    def run(self, module, folder):
        return module.run(folder, *self.flags)

    def run_each(self, module, folder, calls):
        program = foreign.link(str(module), folder, HOST, self.flags, static=False)
        return foreign.run(module, [program], calls)


@dataclass
class X86(Processor):
    """Runs natively if this machine can, or else with `EMULATIONS`."""

    cpu: str
    needs: frozenset = frozenset()
    emulable: frozenset = frozenset()

    @property
    def options(self):
        return f"triple=x86_64-linux-gnu cpu={self.cpu}"

    def run(self, module, folder):
        text, flags = self.prepare(module)
        outputs = sum(count for _, _, count in module.results)
        return run(folder, text, module.inputs, outputs, *flags)

    def run_each(self, module, folder, calls):
        text, flags = self.prepare(module)
        program = foreign.link(text, folder, HOST, flags, static=False)
        return foreign.run(module, [program], calls)

    def find_skip_reason(self):
        if missing := ", ".join(sorted(self.needs - HOST_FLAGS)):
            return f"code for {self.cpu} needs {missing}, which this machine lacks"
        return None

    def prepare(self, module):
        if reason := self.find_skip_reason():
            pytest.skip(reason)
        if self.emulable <= HOST_FLAGS:
            return str(module), [f"--cpu={self.cpu}"]
        text = optimize(
            str(module),
            f"--fpq-set-processor={self.options}",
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
        return text, []


@dataclass
class Qemu(Processor):
    """qemu refuses an instruction that its model of the processor lacks."""

    architecture: str
    cpu: str
    qemu_cpu: str

    @property
    def options(self):
        return f"triple={self.architecture}-linux-gnu cpu={self.cpu}"

    def run(self, module, folder):
        return self.run_each(module, folder, [module.inputs])[0]

    def run_each(self, module, folder, calls):
        flags = f"--triple={self.architecture}-linux-gnu", f"--cpu={self.cpu}"
        program = foreign.link(
            str(module), folder, self.architecture, flags, static=True
        )
        command = f"qemu-{self.architecture}", "-cpu", self.qemu_cpu, program
        # qemu 7 reads the lanes that a masked load of AVX leaves out.
        return foreign.run(
            module, [*command, *["padded"] * (self.cpu == "haswell")], calls
        )


def scales_exactly(scheme):
    """Returns whether bf16 holds each element times its block's scale."""
    if not scheme or scheme.scale in (None, oracle.E8M0):
        return True
    return scheme.scale.startswith("f8")


@dataclass
class Gpu:
    chip: str
    flags: tuple = ()
    few, many = (1, 7, 13), (19, 67)

    def find_skip_reason(self):
        return gpu.find_skip_reason(self.chip)

    def run(self, module, folder):
        return module.run(folder, f"--target={self.chip}", *self.flags)

    def run_each(self, module, folder, calls):
        flags = [f"--target={self.chip}"]
        program = foreign.link(str(module), folder, HOST, flags, static=False)
        return foreign.run(module, [program, "gpu"], calls, gpu.environment(self.chip))

    def slack(self, weights, activations, dtype, m, k):
        """Returns what docs/gpu.md adds to the bound, for the oracle's schemes."""
        capability = gpu.capability(self.chip)
        if capability < 80 or (not activations and dtype == "f32") or not weights:
            return 0
        names = {s.element.spelling if s else dtype for s in (weights, activations)}
        is_mx = activations and weights.scale == activations.scale == oracle.E8M0
        if capability >= 89 and names <= {"f8E4M3FN", "f8E5M2"}:
            return 0 if is_mx and capability >= 100 else (min(k, 128) + 8) * 2.0**-13

        is_f16 = (activations.element.spelling if activations else dtype) == "f16"
        roundings = int(isinstance(weights.element, oracle.Codebook))
        rounds_scaled = not scales_exactly(weights) and weights.block[-1] in range(128)
        if weights.has_offsets:
            roundings += not is_f16
        elif m > 16 and not is_f16 and rounds_scaled and scales_exactly(activations):
            roundings += 2
        return (1 + 2.0 ** (-11 if is_f16 else -8)) ** roundings - 1


AVX2 = frozenset({"avx2", "fma"})
AVX512 = frozenset({"avx512bw", "avx512vl"})
CPU_TARGETS = {
    "portable": Qemu("x86_64", "x86-64-v2", "Nehalem"),
    "avx2": Qemu("x86_64", "haswell", "Haswell"),
    "avx-vnni": X86("alderlake", AVX2, frozenset({"avx_vnni", "gfni"})),
    "avx512": X86("skylake-avx512", AVX512),
    "vnni": X86("cascadelake", AVX512, frozenset({"avx512_vnni"})),
    "vbmi": X86("icelake-server", AVX512, frozenset({"avx512_vnni", "avx512vbmi"})),
    "bf16": X86("cooperlake", AVX512, frozenset({"avx512_vnni", "avx512_bf16"})),
    "neon": Qemu("aarch64", "cortex-a53", "cortex-a53"),
    "dotprod": Qemu("aarch64", "cortex-a76", "cortex-a76"),
    "i8mm": Qemu("aarch64", "neoverse-v1", "max"),
}
KERNEL_TARGETS = CPU_TARGETS | {chip: Gpu(chip) for chip in gpu.CHIPS}
TARGETS = {
    "reference": Target(("--target=reference",)),
    "host": Target(),
    "sm_75": Gpu("sm_75"),
    "sm_80": Gpu("sm_80"),
} | KERNEL_TARGETS
