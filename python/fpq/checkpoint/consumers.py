"""What vLLM 0.33 and Transformers 5.27 load correctly from compressed-tensors.

test/Producers/test_vllm.py checks these rules with their own loaders.
"""

import collections
import functools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from .._activations import Activations
from .._errors import Error
from .._layers import Role
from .._native import Span
from .._recipe import Choice
from .._scheme import Scheme
from .._types import BF16, F32, FLOATS, DType, Shape
from .compressed_schemes import NVFP4, get_format
from .compressed_tensors import E4M3, E8M0
from .structure import ONE_EXPERT, UNSTACKED_MODELS, Place, Structure

CONSUMERS = "vllm", "transformers"
#: Sibling layers that vLLM fuses in one model or another, and its name for them.
FUSED = {
    "q_proj k_proj v_proj b_proj f_a_proj g_a_proj g_proj output_gate_proj": "qkv_proj",
    "query key value": "qkv_proj",
    "query_net key_net value_net": "qkv_proj",
    "wq wk wv": "qkv_proj",
    "q k v": "qkv",
    "key_proj value_proj": "kv_proj",
    "q_a_proj g_proj kv_a_proj_with_mqa": "fused_qkv_a_proj",
    "wq_a wkv": "fused_wqa_wkv",
    "wq_du wk_dv wv_dv wr_du": "qkvr",
    "gate_proj dense_h_to_4h up_proj": "gate_up_proj",
    "w1 w3": "gate_up_proj",
    "c_fc_0 c_fc_1": "gate_up_proj",
    "fc1 fc3": "fc13",
    "in_proj_qkv in_proj_z": "in_proj_qkvz",
    "in_proj_b in_proj_a": "in_proj_ba",
}
#: The linear layers that vLLM builds in floats, whatever the configuration says.
VLLM_FLOATS = re.compile(
    r"\.(indexer\.wk|compressor\.(wkv|wgate)|weights_proj|sparse_indexer_w|\w*res_proj"
    r"|input_mix_weight_\w+|block_inject_weight|hc_fn)\.weight$"
)
#: It does the same with the mixers of the first Mamba, which these models have.
MAMBA_MIXERS = {"falcon_mamba": ".mixer.", "jamba": ".mamba.", "mamba": ".mixer."}
#: Models whose `lm_head` vLLM is known to load quantized, if a target names it.
VLLM_HEADS = {"llama", "mistral", "phi3", "qwen2", "qwen3", "granite"}
VLLM_HEADS |= {"deepseek_v3", "glm4_moe", "mixtral", "olmoe", "qwen2_moe", "qwen3_moe"}
BUT_VLLM = "set the consumer to 'vllm' to quantize them"
BUT_TRANSFORMERS = "set the consumer to 'transformers' to quantize them"


def get_model_dtype(config: Mapping[str, Any]) -> DType | None:
    """Returns the type in which consumers load the model, if it says so."""
    name = str(config.get("dtype") or config.get("torch_dtype"))
    types = {dtype.name: dtype for dtype in FLOATS}
    return types.get(name.removeprefix("torch."))


def set_model_dtype(config: Mapping[str, Any], dtype: DType) -> dict[str, Any]:
    """Returns the configuration with this type, in its parts' as well."""

    def replace(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: replace(value) if isinstance(value, dict) else value
            for key, value in fields.items()
        } | {key: dtype.name for key in ("dtype", "torch_dtype") if fields.get(key)}

    return replace(config) | {"dtype": dtype.name}


def get_key_width(config: Mapping[str, Any]) -> int:
    """Returns how many rows of a fused q, k and v the keys have, or else 0."""
    fields = config.get("text_config", config)
    try:
        heads = fields["num_attention_heads"]
        size = fields.get("head_dim") or fields["hidden_size"] // heads
        return int(size) * int(fields.get("num_key_value_heads") or heads)
    except (LookupError, TypeError, ValueError, ZeroDivisionError):
        return 0


def get_kind(scheme: Scheme) -> str:
    """Names a scheme's family, such as "fp8 row", whatever the type of its scales."""
    if scheme.outer or scheme.scale == E8M0:
        return "nvfp4" if scheme.outer else scheme.name
    element = "fp8" if scheme.element == E4M3 else scheme.element
    if len(scheme.block) == 1:
        return f"{element} {'group' if scheme.block[0] else 'row'}"
    return f"{element} {'tile' if any(scheme.block) else 'tensor'}"


#: For each kind of weights in vLLM's linear layers, the kinds of activations.
VLLM_LINEAR: dict[str, set[str | None]] = {
    "nvfp4": {None, "nvfp4"},
    "mxfp4": {None, "mxfp4", "fp8 row", "fp8 group"},
    "mxfp8_e4m3": {None, "mxfp8_e4m3"},
    "fp8 tensor": {None, "fp8 tensor", "fp8 row"},
    "fp8 row": {None, "fp8 tensor", "fp8 row"},
    "fp8 tile": {None, "fp8 group"},
    "i8 tensor": {"i8 row"},
    "i8 row": {None, "i8 row"},
    "i4 group": {None, "i8 row"},
    **{kind: {None} for kind in ("i8 group", "i4 row")},
    **{f"ui{bits} {span}": {None} for bits in (4, 8) for span in ("row", "group")},
}
VLLM_EXPERTS: dict[str, set[str | None]] = VLLM_LINEAR | {
    "fp8 tensor": {"fp8 tensor"},
    "fp8 row": {"fp8 row"},
    "fp8 tile": {"fp8 group"},
    "i8 tensor": set(),
    "i4 group": {None},
    "ui4 row": set(),
    "ui8 row": set(),
}


def is_listed(table: Mapping[str, set[str | None]], choice: Choice) -> bool:
    how = choice.activations
    inputs = get_kind(Scheme(how.scheme)) if how else None
    return inputs in table.get(get_kind(choice.weights), ())


def spell(choice: Choice) -> str:
    how = choice.activations
    return f"{choice.weights} with activations in {how.scheme if how else 'floats'}"


def is_stacked_correctly(choice: Choice) -> bool:
    """Transformers decodes experts as it stacks them, from codes and scales alone."""
    if get_kind(choice.weights) in ("fp8 row", "fp8 tensor", "mxfp4"):
        return True
    is_packed = get_format(choice.weights, choice.activations) == "pack-quantized"
    return is_packed and not choice.weights.has_zero_points


def merge(groups: Iterable[list[str]]) -> list[list[str]]:
    """Joins the groups that have a member in common."""
    homes: dict[str, list[str]] = {}
    for group in groups:
        overlapping = {id(homes[name]): homes[name] for name in group if name in homes}
        members = [name for home in overlapping.values() for name in home]
        members = list(dict.fromkeys(members + group))
        homes |= dict.fromkeys(members, members)
    return [g for g in {id(home): home for home in homes.values()}.values() if g[1:]]


class Consumers:
    """The loaders that one model is written for: both, or `only` one."""

    def __init__(
        self, structure: Structure, config: Mapping[str, Any], only: str | None
    ) -> None:
        self.structure, self.dtype = structure, get_model_dtype(config)
        self.vllm, self.transformers = (only in (None, each) for each in CONSUMERS)
        self.model_type = str(config.get("model_type", ""))
        self.unstacks = self.model_type in UNSTACKED_MODELS
        #: Whether the configuration's own type has been replaced by bf16.
        self.is_cast = False
        self.key_width = get_key_width(config)
        self.families = self.find_families()
        #: The parts of fused layers that another part follows.
        self.leading = {name for _, names in self.families for name in names[:-1]}

    def find_families(self) -> list[tuple[str, list[str]]]:
        """Returns vLLM's fused layers, each with the tensors that it is made of."""
        parents = collections.defaultdict(list)
        for name in self.structure.places:
            if name.endswith(".weight"):
                *path, leaf, _ = name.split(".")
                parents[leaf].append("".join(f"{word}." for word in path))
        families = collections.defaultdict(list)
        for members, fused in FUSED.items():
            for leaf in members.split():
                for parent in parents[leaf]:
                    families[parent + fused, members].append(f"{parent}{leaf}.weight")
        return [(key[0], names) for key, names in families.items() if len(names) > 1]

    def list_scale_groups(self) -> list[list[str]]:
        """Returns the tensors that are read under one global scale."""
        fused = [names for _, names in self.families] if self.vllm else []
        return merge(fused + self.structure.list_joined())

    def list_scheme_groups(self) -> list[tuple[str, list[str]]]:
        """Returns the tensors that need one scheme, each after the reason."""
        groups = []
        if self.vllm:
            experts = collections.defaultdict(list)
            for name, place in self.structure.places.items():
                if place.role is Role.EXPERTS:
                    expert = ONE_EXPERT.fullmatch(name)
                    stack = name.removesuffix(".weight").rpartition(".")[0]
                    experts[expert["stack"] if expert else stack].append(name)
            fused = merge([*(names for _, names in self.families), *experts.values()])
            groups += [("vLLM fuses", names) for names in fused]
        if self.transformers and not self.unstacks:
            converted = [
                name
                for name, place in self.structure.places.items()
                if place.is_converted or place.projections
            ]
            groups.append(("Transformers decodes under one scheme", converted))
        return groups

    def settle_dtype(self, choices: dict[str, Choice]) -> None:
        """Makes the model's type bf16 if its schemes need that, and adapts them.

        Transformers decodes the formats with 8-bit scales to bf16 whatever the
        model's type is, and then fails to multiply by them.
        """
        needs_bf16 = any(c.weights.scale in (E4M3, E8M0) for c in choices.values())
        if self.transformers and self.model_type and needs_bf16 and self.dtype != BF16:
            self.dtype, self.is_cast = BF16, True
            find_nearest = functools.cache(self.find_nearest)
            choices |= {name: find_nearest(choice) for name, choice in choices.items()}

    def find_nearest(self, choice: Choice) -> Choice:
        """Returns the nearest choice that the layout holds, or raises an error."""
        scheme, how, dtype = choice.weights, choice.activations, self.dtype
        scheme = scheme.with_global(divides=True, span=Span.TENSOR)
        # Loaders round float scales to the model's type, but vLLM not those of FP8.
        is_rounded = self.transformers or scheme.element != E4M3
        if dtype and is_rounded and scheme.scale in FLOATS.values():
            get_format(scheme, None)
            scheme = scheme.with_blocks(type=FLOATS[dtype])
        if how and Scheme(how.scheme).outer == "global":
            inputs = Scheme(how.scheme).with_global(divides=True)
            divisor = how.scale and float(F32.type(1 / how.scale))
            how = Activations(inputs.name, how.scale_rule, divisor)
        adapted = Choice(scheme, how, choice.scale_rule)
        get_format(scheme, how)
        if self.vllm and not is_listed(VLLM_LINEAR, adapted):
            raise Error(
                f"vLLM does not load {spell(choice)}; choose another scheme from the"
                " manual's table, or set the consumer to 'transformers'"
            )
        return adapted

    def find_misfit(self, name: str, shape: Shape, choice: Choice) -> str | None:
        """Says why a tensor of the shape [..., N, K] must be stored in floats."""
        place = self.structure.places[name]
        if place.role in (Role.EMBEDDING, Role.TIED_HEAD):
            return "embedding tables, which only fpq's own layout holds quantized"
        if place.role is Role.ROUTER:
            return "routers, which vLLM and Transformers build in floats"
        if place.role is Role.EXPERTS and not place.is_plain and not place.projections:
            return (
                "experts that Transformers loads only as a stack, and a stack only in"
                " floats; fpq's own layout holds them"
            )
        is_matrix = place.is_plain and not place.transposed
        if place.role not in (Role.LINEAR, Role.EXPERTS) or not (
            is_matrix or place.projections
        ):
            return (
                "weights that Transformers does not load straight into one nn.Linear;"
                " fpq's own layout holds them"
            )
        schemes = [choice.weights]
        if choice.activations:
            schemes.append(Scheme(choice.activations.scheme))
        if any(len(s.block) == 1 and shape[-1] % (s.block[0] or 1) for s in schemes):
            return (
                "rows that end inside a block, which Transformers and vLLM reject;"
                " fpq's own layout holds them"
            )
        rows = shape[-2] // max(len(place.projections), 1)
        tile = choice.weights.block[0] if len(choice.weights.block) == 2 else None
        if place.projections and rows % (tile or 1):
            return "stacked experts whose tiles span two of their matrices"
        if self.vllm and (reason := self.find_vllm_misfit(name, rows, choice)):
            return f"{reason}; {BUT_TRANSFORMERS}"
        if self.transformers and (
            reason := self.find_transformers_misfit(place, choice)
        ):
            return f"{reason}; {BUT_VLLM}"
        return None

    def find_vllm_misfit(self, name: str, rows: int, choice: Choice) -> str | None:
        place, scheme = self.structure.places[name], choice.weights
        if name == "lm_head.weight" and self.model_type in VLLM_HEADS:
            # It pads and cuts every array of a head by the size of the vocabulary.
            if get_kind(scheme).endswith("tile") or scheme.has_zero_points:
                return "a head in tiles or with zero points, which vLLM cannot pad"
        elif place.is_head or place.is_tower:
            kind = "heads" if place.is_head else "layers outside the language model"
            return f"{kind}, which vLLM builds in floats for many models"
        mixer = MAMBA_MIXERS.get(self.model_type)
        if VLLM_FLOATS.search(name) or (mixer and mixer in name):
            return "layers that vLLM builds in floats"
        if place.role is Role.EXPERTS and not is_listed(VLLM_EXPERTS, choice):
            return f"experts, which vLLM does not load in {spell(choice)}"
        # Tiles, and words of zero points, must not span the parts of a fused layer.
        step = 32 // scheme.element_bits if scheme.has_zero_points else 1
        if len(scheme.block) == 2:
            step = scheme.block[0] or 1
        if re.search(r"qkv|query_key_value", name):
            rows = math.gcd(rows, self.key_width)
        elif name.endswith("gate_up_proj.weight"):
            rows //= 2
        elif name not in self.leading and place.role is not Role.EXPERTS:
            return None
        if rows % step:
            return f"fused layers whose rows vLLM cannot take {step} at a time"
        # For these, it permutes the rows of every array as if it were the weight.
        if "query_key_value" in name and self.model_type in ("bloom", "falcon"):
            has_shape = get_format(scheme, choice.activations) == "pack-quantized"
            is_by_rows = not (scheme.outer or has_shape or len(scheme.block) == 2)
            if step > 1 or (self.model_type == "bloom" and not is_by_rows):
                return "attention that vLLM reorders, and so needs scales by rows"
        return None

    def find_transformers_misfit(self, place: Place, choice: Choice) -> str | None:
        is_stacked = place.is_converted or (place.projections and not self.unstacks)
        if is_stacked and not is_stacked_correctly(choice):
            scheme = "nvfp4" if choice.weights == NVFP4 else choice.weights
            return f"experts, which Transformers misreads in {scheme}"
        is_packed = "pack" in get_format(choice.weights, choice.activations)
        if is_packed and place.needs_weight:
            return "layers that Transformers loads quantized in this model only as FP8"
        return None
