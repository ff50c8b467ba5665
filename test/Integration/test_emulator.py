"""The emulator finds faults that are planted in fpq's kernels."""

import pytest

import gpu
from products import Products

pytestmark = pytest.mark.skipif(gpu.DEVICE > 0, reason="tests the emulator")


class Planted:
    """A target whose PTX is edited as the emulator loads it."""

    def __init__(self, chip, pattern, replacement):
        self.chip = chip
        self.env = gpu.emulating(gpu.capability(chip), find=pattern, put=replacement)

    def run(self, module, folder):
        return module.run(folder, f"--target={self.chip}", "--splits=1", env=self.env)

    def slack(self, *pairing):
        return 0


def check(chip, activations, pattern, replacement, folder):
    products = Products("mxfp4", activations)
    products.add_random(19, 20, 1900, dynamic=False)
    products.check(Planted(chip, pattern, replacement), folder)


@pytest.mark.parametrize(
    ("chip", "activations", "pattern", "replacement", "complaint"),
    [
        ("sm_89", "bf16", r"bar\.sync\s+0;", "", "race on shared memory"),
        ("sm_89", "bf16", r"wait_group\s+\d", "wait_group 9", "a write by a cp.async"),
        (
            "sm_89",
            "bf16",
            r"(ld\.shared\.v4\S+\s+\{.*\[%\w+)\S*\]",
            "$1+4]",
            "misaligned",
        ),
        (
            "sm_89",
            "bf16",
            r"(st\.global\S+\s+\[%\w+)\]",
            "$1+1048576]",
            "out of bounds",
        ),
        (
            "sm_89",
            "bf16",
            r"ret;",
            "fns.b32 %r1, %r1, %r1, %r1; ret;",
            "unknown instruction",
        ),
        ("sm_90a", "bf16", r"wgmma\.wait_group.* 0;", "", "before the wait"),
        ("sm_90a", "bf16", r"wgmma\.fence.*;", "", "after the last wgmma.fence"),
        ("sm_90a", "bf16", r"mbarrier\.arrive\.(?!expect).*;", "", "deadlock"),
        ("sm_120a", "mxfp4", r"fence\.proxy.*;", "", "a generic read with no fence"),
        ("sm_100a", "mxfp4", r"tcgen05\.fence::after.*;", "", "race on tensor memory"),
        ("sm_100a", "mxfp4", r"tcgen05\.dealloc.*;", "", "still allocated"),
    ],
)
def test_faults_are_named(chip, activations, pattern, replacement, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        check(chip, activations, pattern, replacement, tmp_path)


@pytest.mark.parametrize(
    ("chip", "activations", "pattern", "replacement"),
    [
        ("sm_89", "bf16", r"(mma[^}]*\},\s+\{%r\d+, )(%r\d+), (%r\d+)", "$1$3, $2"),
        ("sm_90a", "bf16", r"(wgmma.*?\}, \{%r\d+, )(%r\d+), (%r\d+)", "$1$3, $2"),
        ("sm_100a", "mxfp4", r"(tcgen05\.mma.*)(\[%r\d+\]), (\[%r\d+\])", "$1$3, $2"),
        ("sm_120a", "mxfp4", r"(mma[^;]*\{%rs\d+, )%rs\d+\};", "$011};"),
    ],
)
def test_wrong_layouts_give_wrong_products(
    chip, activations, pattern, replacement, tmp_path
):
    check(chip, activations, pattern, "$&", tmp_path)
    with pytest.raises(AssertionError, match=r"^\(array"):
        check(chip, activations, pattern, replacement, tmp_path)
