"""Generate text with an unmodified Hugging Face model on an opyard device, and check it.

Needs `pip install ".[torch]" transformers`. By default the device is a simulated chip that has
one kernel, so the trace at the end shows what a team would still have to port.
"""

import argparse
from typing import Any

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer

import opyard as oy
import opyard.torch


def make_chip() -> None:
    oy.simulate("mychip")

    @oy.register_kernel("linear", "mychip", ["float32"])
    def linear(x: Any, weight: Any, bias: Any = None) -> Any:
        product = np.matmul(x, weight.T)
        return product if bias is None else product + bias


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="mychip")
    parser.add_argument("--prompt", default="The three primary colours are")
    parser.add_argument("--tokens", type=int, default=12, help="how many to generate")
    options = parser.parse_args()

    make_chip()
    device = opyard.torch.device(options.device)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    prompt = tokenizer(options.prompt, return_tensors="pt")
    settings = {"max_new_tokens": options.tokens, "do_sample": False}

    expected = model.generate(**prompt, **settings)[0].tolist()
    model.to(device)
    with oy.use_device(fallback="allow"), oy.trace() as log:
        tokens = model.generate(**prompt.to(device), **settings)[0].tolist()

    print(log)
    print(f"\n{tokenizer.decode(tokens)}\n")
    if tokens != expected:
        raise SystemExit(f"PyTorch's CPU gives other tokens: {tokenizer.decode(expected)}")
    print(f"These tokens, from {options.device}, are those of PyTorch's CPU.")


if __name__ == "__main__":
    main()
