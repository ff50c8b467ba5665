"""Small, seeded models of Transformers'."""

import tokenizers
import torch
import transformers

import oracle
from fpq.torch import Weight

SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
ARCHITECTURES = {
    "gpt2": {"vocab_size": 96, "n_embd": 64, "n_layer": 1, "n_head": 4},
    "llama": SIZES,
    "gpt_oss": SIZES | EXPERTS,
    "mixtral": SIZES | EXPERTS,
}
TOKENS = torch.tensor([[5, 90, 3, 41, 8, 77, 12]])


def build(name, seed=0, **sizes):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(
        name, **ARCHITECTURES[name] | sizes, bos_token_id=1, eos_token_id=2
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for w in model.parameters():
        w.data += torch.randn_like(w) / 8
    return model


def save_with_tokenizer(model, folder):
    """Each number is its own token."""
    words = tokenizers.models.WordLevel({str(i): i for i in range(96)}, "0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(
        folder
    )
    model.save_pretrained(folder)


def decode_weights(model, name, embeddings=False, tied_head=False):
    """Gives each layer the values that its quantized weights stand for."""

    def round_trip(w):
        return torch.from_numpy(
            oracle.round_trip(w.detach().numpy(), oracle.SCHEMES[name])
        )

    kinds = torch.nn.Linear, *[torch.nn.Embedding] * embeddings
    tables = [m.weight for m in model.modules() if isinstance(m, torch.nn.Embedding)]
    for prefix, layer in model.named_modules():
        is_conv1d = isinstance(layer, transformers.pytorch_utils.Conv1D)
        for attribute, w in list(layer.named_parameters(recurse=False)):
            if (
                w.ndim < 2
                or prefix.endswith("wpe")
                or (
                    any(w is table for table in tables)
                    and not (embeddings or tied_head)
                )
                or not (is_conv1d or isinstance(layer, kinds) or w.ndim == 3)
            ):
                continue
            is_transposed = is_conv1d or getattr(layer, "is_transposed", False)
            rows = w.mT if is_transposed else w
            rows = (
                torch.stack([*map(round_trip, rows)])
                if w.ndim == 3
                else round_trip(rows)
            )
            setattr(
                layer,
                attribute,
                torch.nn.Parameter((rows.mT if is_transposed else rows).contiguous()),
            )
    return model


def get_logits(model, tokens=TOKENS):
    with torch.no_grad():
        return model(tokens).logits


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.shape == expected.shape
    assert (actual - expected).norm() < tolerance * expected.norm()


def list_quantized(model):
    return {name for name, w in model.named_parameters() if isinstance(w, Weight)}
