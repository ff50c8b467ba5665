"""What each tensor of a checkpoint is to its model.

The model itself says so where Transformers or diffusers can build it. Otherwise
the tensors' names do.
"""

import dataclasses
import functools
import importlib.util
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from .._layers import Role
from .._types import Shape

TABLE = re.compile(r"(embed\w*|embd|wte|wpe|shared|relative_attention_bias)\.weight$")
NOT_TOKENS = re.compile(r"(pos|token_type|wpe|relative)\w*\.weight$")
DECODER_TABLE = re.compile(r"(embed_tokens|wte|token_embd)\.weight$")
HEAD = re.compile(r"(^|\.)(lm_head|embed_out|score|classifier)\.weight$|^output\.")
ROUTER = re.compile(r"router|(\.gate|\.gate\.wg|_gate_inp|expert_gate)\.weight$")
ADAPTER = re.compile(r"\.lora_[AB]\.")
STACK = re.compile(
    r"experts\.(gate_up|up|down)_proj$"
    r"|(_exps|(in|out)put_linear|moe\.(gate|up|down)_proj)\.weight$"
)
ONE_EXPERT = re.compile(r"(?P<stack>(.*\.)?experts)\.\d+\.(?P<projection>\w+)\.weight")
TOWER = re.compile(r"vision|visual|audio|projector")
#: The matrices that each expert of a stack consists of, by the stack's name.
PROJECTIONS: dict[str, list[tuple[str, ...]]] = {
    "gate_up_proj": [("gate_proj", "up_proj"), ("w1", "w3")],
    "up_proj": [("up_proj",)],
    "down_proj": [("down_proj",), ("w2",)],
}
# Under compressed-tensors, Transformers gives these models a module for each expert.
UNSTACKED_MODELS = "llama4", "llama4_text"


@dataclasses.dataclass
class Place:
    """Where a model holds one tensor of its checkpoint."""

    role: Role
    #: The names that patterns are searched in.
    names: list[str]
    #: The parameter that it is loaded into, alone or with others.
    parameter: str
    #: The modules that hold that parameter.
    modules: list[str] = dataclasses.field(default_factory=list)
    #: Whether it is stored as [..., K, N]. None if only its reader knows.
    transposed: bool | None = None
    #: False for what the model skips, such as layers for multi-token prediction.
    is_held: bool = True
    #: Whether Transformers stacks, joins or splits it while it loads.
    is_converted: bool = False
    #: Whether it is the weight of one `nn.Linear`, or a matrix of one expert.
    is_plain: bool = False
    #: Whether Transformers' initialization needs a tensor called `weight` there.
    needs_weight: bool = False
    #: Whether its layer comes after the base model.
    is_head: bool = False
    #: Whether it lies outside the language model of a multimodal one.
    is_tower: bool = False
    #: For a stack that may be stored expert by expert, the matrices of each.
    projections: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Structure:
    """The place of each tensor, by its name."""

    places: dict[str, Place]
    #: The model's `nn.Linear` modules. None if names alone were used.
    linears: list[str] | None = None
    #: Why the model that the configuration names could not be asked.
    doubt: str | None = None

    def list_joined(self) -> list[list[str]]:
        """Returns the groups of tensors that Transformers joins into one matrix."""
        groups: dict[tuple[str, ...], list[str]] = {}
        for name, place in self.places.items():
            if place.is_converted:
                indices = filter(str.isdigit, name.split("."))
                groups.setdefault((place.parameter, *indices), []).append(name)
        return [group for group in groups.values() if len(group) > 1]


def guess_role(name: str, rank: int) -> Role:
    if rank < 2 or name.endswith("bias"):
        return Role.VECTOR
    if ADAPTER.search(name):
        return Role.ADAPTER
    if ROUTER.search(name):
        return Role.ROUTER
    if rank == 3 and STACK.search(name):
        return Role.EXPERTS
    if rank != 2 or name.rpartition(".")[2] != "weight":
        return Role.OTHER
    if TABLE.search(name):
        return Role.OTHER if NOT_TOKENS.search(name) else Role.EMBEDDING
    return Role.EXPERTS if ONE_EXPERT.fullmatch(name) else Role.LINEAR


def guess_place(name: str, shape: Shape, config: Mapping[str, Any]) -> Place:
    role = guess_role(name, len(shape))
    place = Place(role, [name.removesuffix(".weight")], name)
    place.is_plain = len(shape) == 2 and name.endswith(".weight")
    place.is_head = bool(HEAD.search(name))
    place.is_tower = "text_config" in config and bool(TOWER.search(name))
    if role is not Role.EXPERTS:
        return place
    if config.get("model_type") in UNSTACKED_MODELS:
        spellings = PROJECTIONS.get(name.rpartition(".")[2], [()])
        place.projections = list(spellings[0])
    elif expert := ONE_EXPERT.fullmatch(name):
        stack, projection = expert["stack"], expert["projection"]
        if any(projection in each for each in PROJECTIONS["gate_up_proj"]):
            projection = "gate_up_proj"
        place.parameter, place.is_converted = f"{stack}.{projection}", True
        place.names = [stack, place.parameter, *place.names]
    return place


def guess(shapes: Mapping[str, Shape], config: Mapping[str, Any]) -> Structure:
    places = {name: guess_place(name, shape, config) for name, shape in shapes.items()}
    has_head = any(place.is_head for place in places.values())
    if not has_head and config.get("tie_word_embeddings", True):
        for name, place in places.items():
            if place.role is Role.EMBEDDING and DECODER_TABLE.search(name):
                place.role = Role.TIED_HEAD
                place.names.insert(0, "lm_head")
    return Structure(places)


@functools.lru_cache(maxsize=1)
def ask_model(library: str, request: str) -> str:
    """Returns the answer of `meta_model.answer`.

    A process never gets PyTorch's memory back, so a child imports it if need be.
    """
    if not all(map(importlib.util.find_spec, ("torch", library))):
        return json.dumps({"doubt": f"{library} or torch is not installed"})
    if library in sys.modules:
        from . import meta_model

        return meta_model.answer(request)
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    child = subprocess.run(
        [sys.executable, "-P", "-m", f"{__package__}.meta_model"],
        input=request,
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1"},
    )
    if child.returncode:
        cause = child.stderr.strip().rpartition("\n")[2] or child.returncode
        return json.dumps({"doubt": f"{library} failed: {cause}"})
    return child.stdout.splitlines()[-1]


def describe(shapes: Mapping[str, Shape], config: Mapping[str, Any]) -> Structure:
    """Places the tensors of these shapes, as floats are stored, in their model."""
    structure = guess(shapes, config)
    if not config.get("architectures") and not config.get("_class_name"):
        return structure
    library = "transformers" if config.get("architectures") else "diffusers"
    fields = {key: config[key] for key in config if key != "quantization_config"}
    request = {"config": fields, "shapes": dict(sorted(shapes.items()))}
    answer = json.loads(ask_model(library, json.dumps(request, default=str)))
    if "doubt" in answer:
        structure.doubt = answer["doubt"]
        return structure
    structure.linears = answer["linears"]
    is_unstacked = config.get("model_type") in UNSTACKED_MODELS
    for name, guessed in structure.places.items():
        if found := answer["places"].get(name):
            place = Place(**found | {"role": Role[found["role"]]})
            place.projections = place.projections or guessed.projections
            structure.places[name] = place
        else:
            guessed.is_held = is_unstacked and guessed.role is Role.EXPERTS
            guessed.is_converted = False
    return structure
