"""Trains one small transformer in each precision, and plots the losses."""

import argparse
import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import fpq.torch
from fpq.cli.page import COLORS

STEPS, TUNING_STEPS, BATCH, WINDOW = 300, 60, 16, 64
SCHEME, HEAD = "mxfp4", "lm_head"


def build() -> Any:
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=256,
        hidden_size=128,
        intermediate_size=384,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
    return transformers.LlamaForCausalLM(config)


def train(
    model: Any, text: torch.Tensor, steps: int, rate: float, seed: int = 0
) -> list[float]:
    optimizer, losses = torch.optim.AdamW(model.parameters(), rate), []
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, steps + 1, pct_start=0.1
    )
    for starts in np.random.default_rng(seed).integers(
        0, len(text) - WINDOW, (steps, BATCH)
    ):
        tokens = torch.stack([text[start : start + WINDOW] for start in starts])
        loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.item())
    return losses


def draw(curves: Mapping[str, Sequence[float]]) -> str:
    """Each point is the mean of ten steps."""
    shapes = [
        '<rect width="640" height="300" fill="white"/>',
        '<text x="330" y="295">step</text>',
    ]
    for loss in (1.5, 2, 2.5, 3):
        y = 260 - 125 * (loss - 1.5)
        shapes.append(
            f'<path d="M45 {y}H620" stroke="#ddd"/><text x="15"'
            f' y="{y + 4}">{loss}</text>'
        )
    shapes += [
        f'<text x="{35 + 575 * step / STEPS:.0f}" y="280">{step}</text>'
        for step in range(0, STEPS + 1, 100)
    ]
    for index, (name, losses) in enumerate(curves.items()):
        means = np.reshape(losses, (-1, 10)).mean(1)
        points = " ".join(
            f"{45 + 5750 * (i + 0.5) / STEPS:.0f},{260 - 125 * (mean - 1.5):.1f}"
            for i, mean in enumerate(means)
        )
        shapes.append(
            f'<polyline points="{points}" fill="none" stroke="{COLORS[index]}"/>'
        )
        shapes.append(
            f'<text x="540" y="{25 + 18 * index}" fill="{COLORS[index]}">{name}</text>'
        )
    frame = 'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 300" width="640"'
    return "\n".join(
        [f'<svg {frame} font-family="sans-serif" font-size="13">', *shapes, "</svg>\n"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run training", description=__doc__)
    parser.add_argument("test", type=Path, help="the text to measure on")
    parser.add_argument("text", type=Path, help="another, to train on")
    parser.add_argument("--plot", type=Path, default=Path("training.svg"))
    arguments = parser.parse_args()
    test, text = (
        torch.tensor(list(path.read_bytes()))
        for path in (arguments.test, arguments.text)
    )
    windows = test[: 32 * BATCH * WINDOW].view(-1, BATCH, WINDOW)

    def report(name: str, model: Any) -> None:
        loss = np.log(fpq.torch.evaluate(model, windows).perplexity)
        print(f"| {name} | {loss:.4f} |", flush=True)

    print("| Model | Loss on the test text |\n|---|--:|")
    floats, curves = build(), {}
    for name in ("float", "fp8", "mxfp8", "nvfp4"):
        model = floats
        if name != "float":
            model = fpq.torch.train_in_(build(), name, exclude=HEAD)
        curves[name] = train(model, text, STEPS, 3e-3)
        report(f"trained in {name}", model)
    arguments.plot.write_text(draw(curves))

    # Both get the same further steps, so only the awareness differs.
    aware = fpq.torch.prepare_qat_(copy.deepcopy(floats), SCHEME, SCHEME, exclude=HEAD)
    for model in (floats, aware):
        train(model, text, TUNING_STEPS, 5e-4, seed=1)
    report("tuned in float", floats)
    rounded = fpq.torch.quantize_(floats, SCHEME, SCHEME, exclude=HEAD)
    report("that, rounded to W4A4", rounded)
    report("tuned aware of W4A4", fpq.torch.finish_qat_(aware))


if __name__ == "__main__":
    main()
