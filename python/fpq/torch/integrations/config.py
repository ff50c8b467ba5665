"""The configuration that `from_pretrained` takes, and that `config.json` holds."""

import enum
from collections.abc import Callable
from typing import Any

from transformers.utils.quantization_config import QuantizationConfigMixin

from ..._errors import Error
from ..._layers import Selection
from ..._rules import ActivationRules, Patterns, RecipeLike, Rules, WeightRules
from ...checkpoint import Checkpoint, own
from ...checkpoint.adaptation import verify_format
from ..quantization import choose


class QuantizationMethod(enum.StrEnum):
    """diffusers wants a member of an enumeration."""

    FPQ = "fpq"


class Quantizer:
    """What fpq's quantizers for Transformers and for diffusers have in common."""

    is_trainable = is_compileable = True

    def validate_environment(self, *_: Any, **options: Any) -> None:
        devices = options.get("device_map")
        if isinstance(devices, dict) and "disk" in devices.values():
            raise Error("a quantized model cannot be offloaded to disk")


class FpqConfig(QuantizationConfigMixin):
    """A `quantization_config` that makes `from_pretrained` quantize while loading.

    It works with Transformers and diffusers. The options are those of `quantize_`.
    They are not saved with the model, whose files record each tensor's scheme.

    Args:
        weights: A scheme or a dict of schemes, or None for the default.
        activations: A scheme or a dict of schemes for the layers' inputs.
        scale_rule: How the weights' scales are chosen, as in `fpq.quantize`.
        include: A regular expression or a list of names. Only the layers that match
            are quantized.
        exclude: Like `include`, for layers to leave in floats.
        embeddings: Whether to quantize embedding tables, and an LM head that is tied
            to one. With None, only the default scheme quantizes them.
        recipe: An `fpq.Recipe` or its path, instead of `weights`, `activations` and
            `scale_rule`.
        format: The format that you will pass to `fpq.torch.save`.
        consumer: "vllm" or "transformers", if only that loader will read the
            compressed-tensors checkpoint.

    Example:
        model = transformers.AutoModelForCausalLM.from_pretrained(
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            quantization_config=fpq.torch.FpqConfig("nvfp4"),
        )
    """

    def __init__(
        self,
        weights: WeightRules = None,
        activations: ActivationRules = None,
        *,
        scale_rule: str | None = None,
        include: Patterns = None,
        exclude: Patterns = None,
        embeddings: bool | None = None,
        recipe: RecipeLike = None,
        format: str = "fpq",
        consumer: str | None = None,
    ) -> None:
        self.quant_method = QuantizationMethod.FPQ  # type: ignore[assignment]
        self.weights, self.activations = weights, activations
        self.scale_rule, self.include, self.exclude = scale_rule, include, exclude
        self.embeddings, self.recipe = embeddings, recipe
        self.format, self.consumer = format, consumer
        #: Returns the tensors, where `load` has read them from another layout.
        self.get_checkpoint: Callable[[], Checkpoint] | None = None
        # A bad option is refused before any model is downloaded.
        verify_format(format, consumer)
        self.get_rules()

    def choose(self, model: Any) -> Selection:
        """Returns the scheme of each weight, or the reason that it stays in floats.

        Args:
            model: The model that is being loaded, which may be on the meta device.
        """
        return choose(
            model, self.get_rules(), self.embeddings, self.format, self.consumer
        )

    def get_rules(self) -> Rules:
        """Validates the options, and returns them as `Rules`."""
        return Rules(
            self.weights,
            self.activations,
            self.scale_rule,
            self.include,
            self.exclude,
            self.recipe,
        )

    @classmethod
    def from_dict(
        cls,
        config_dict: dict[str, Any],
        return_unused_kwargs: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Reads the `quantization_config` of a `config.json`, or a dict of options."""
        # A model has no place for the scales of a KV cache, so it drops their scheme.
        fields = {k: v for k, v in config_dict.items() if not k.startswith("kv_cache")}
        fields.pop("quant_method", None)
        if (version := fields.pop("version", own.VERSION)) != own.VERSION:
            raise Error(
                f"the model has version {version} of fpq's layout, but this release"
                f" reads {own.VERSION}"
            )
        try:
            config = cls(**fields)
        except TypeError as error:
            raise Error(f"quantization_config: {error}") from None
        return (config, kwargs) if return_unused_kwargs else config

    def to_dict(self) -> dict[str, Any]:
        """Returns what `config.json` holds."""
        return {"quant_method": "fpq", "version": own.VERSION}

    def get(self, key: str, default: Any = None) -> Any:
        """Transformers takes a model's configuration to hold a dict, until it loads."""
        return self.to_dict().get(key, default)

    def __iter__(self) -> Any:
        return iter(self.to_dict().items())

    def __repr__(self) -> str:
        options = vars(self) | {"quant_method": None, "get_checkpoint": None}
        given = (f"{key}={value!r}" for key, value in options.items() if value)
        return f"FpqConfig({', '.join(given)})"
