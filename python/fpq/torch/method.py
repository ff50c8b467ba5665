"""The methods that calibration can use."""

import dataclasses

from .._activations import Activations
from .._errors import Error, expect
from .._recipe import Choice
from .._scheme import Scheme

# More passes over 16,384 tokens begin to fit the samples, and no other text.
EPOCHS = 4
# More bits than this leave too little error for tuning to be worth its time.
MAX_TUNED_BITS = 4


def takes_four_over_six(scheme: Scheme) -> bool:
    return scheme.element == "f4E2M1FN" and scheme.scale not in (None, "f8E8M0FNU")


@dataclasses.dataclass(frozen=True)
class Method:
    """What `refine_` does beyond rounding each weight to the nearest value.

    See docs/accuracy.md for what each method gains. `fisher` and `epochs` apply to the
    linear layers of a chain of blocks, as a transformer has.

    Args:
        gptq: Whether to compensate for each column's rounding error in the columns that
            are still floats, and for the error of the layers before.
        search: Whether to choose each block's scale by its error on the samples.
        hadamard: The largest size of a Hadamard transform of the weight and its input.
            It is a power of two, and 1 means no transform.
        smoothing: Whether to scale the input's channels, so that their outliers move
            into the weight.
        fisher: Whether to weight each token and each output by how much the model's
            result depends on it. That takes a backward pass over the samples.
        epochs: How many passes over the samples tune the codes and scales of each
            transformer block by gradient descent. That takes the same backward pass,
            and at least 8 samples.
        four_over_six: Whether NVFP4 activations take the scale rule of that name, which
            tries two scales for each block as the model runs.
    """

    gptq: bool = False
    search: bool = False
    hadamard: int = 1
    smoothing: bool = False
    fisher: bool = False
    epochs: int = 0
    four_over_six: bool = False

    def __post_init__(self) -> None:
        if self.hadamard.bit_count() != 1 or self.hadamard < 1:
            raise Error("hadamard must be a power of two")
        expect(self.epochs, int, "a whole number of epochs")
        if self.epochs < 0:
            raise Error(f"expected 0 or more epochs, but got {self.epochs}")

    @classmethod
    def get_best(cls, choice: Choice, format: str = "fpq") -> "Method":
        """Returns the most accurate method for a layer.

        Args:
            choice: The layer's schemes.
            format: The layout that it will be saved in. Only fpq's own has transforms.
        """
        epochs = EPOCHS if choice.weights.element_bits <= MAX_TUNED_BITS else 0
        method = cls(gptq=True, search=True, fisher=True, epochs=epochs)
        if not choice.activations or format != "fpq":
            return method
        has_rule = takes_four_over_six(Scheme(choice.activations.scheme))
        return dataclasses.replace(
            method, hadamard=64, smoothing=True, four_over_six=has_rule
        )

    def choose_scale_rule(self, how: Activations | None) -> Activations | None:
        """Returns the activations with this method's scale rule, unless they have one.

        Args:
            how: How a layer's input is quantized, or None for floats.
        """
        if not how or how.scale_rule:
            return how
        scheme = Scheme(how.scheme)
        if self.search and scheme.scale == "f8E8M0FNU":
            # It clips less than `floor`, and takes no longer.
            return dataclasses.replace(how, scale_rule="even")
        if self.four_over_six and takes_four_over_six(scheme):
            return dataclasses.replace(how, scale_rule="four_over_six")
        return how
