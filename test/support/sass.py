"""Reads the loops of what NVIDIA's assembler makes of a kernel."""

import re
import subprocess
from typing import NamedTuple

from harness import BIN, call

# An instruction has two words. The second one holds its control bits.
INSTRUCTION = re.compile(
    r"/\*(\w{4,})\*/\s+([^;]*);\s+/\* \w+ \*/\s+/\* (\w+) \*/|^(\.L\w+):", re.MULTILINE
)


class Instruction(NamedTuple):
    text: str
    # The cycles that the warp waits before its next instruction.
    stall: int


def disassemble(text, chip, folder, *flags):
    """Returns the SASS of each matmul kernel in a module."""
    cubin = folder / "kernels.cubin"
    flags = "-", f"--target={chip}", "--emit=cubin", "-o", cubin, *flags
    process = call("fpq-compile", *flags, text=text)
    assert process.returncode == 0, process.stderr
    listing = subprocess.check_output(
        [BIN / "nvdisasm", "-c", "-hex", cubin], text=True
    )
    kernels = listing.split("\n.text.")[1:]
    return [kernel for kernel in kernels if kernel.startswith("fpq_matmul")]


def find_loop(kernel, pattern):
    """Returns the innermost loop that has all instructions which match."""
    code, labels, loops = [], {}, []
    for _, text, control, label in INSTRUCTION.findall(kernel):
        if label:
            labels[label] = len(code)
            continue
        code.append(Instruction(text.strip(), int(control, 16) >> 41 & 0xF))
        branch = re.search(r"BRA.*\((\.L\w+)\)", text)
        if branch and branch[1] in labels:
            loops.append((labels[branch[1]], len(code)))
    matches = [i for i, each in enumerate(code) if re.search(pattern, each.text)]
    # A failed wait tries again from past the end, and then jumps back.
    end = max(i for i, each in enumerate(code) if "EXIT" in each.text)
    retries = [
        (first, last)
        for first, last in loops
        if last > end and any("TRYWAIT" in each.text for each in code[last - 3 : last])
    ]
    around = [
        code[first:last]
        for first, last in loops
        if first <= matches[0] and matches[-1] < last and (first, last) not in retries
    ]
    return min(around, key=len)
