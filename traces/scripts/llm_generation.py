"""Greedy generation with a Llama of 16 layers and random weights, whose KV cache grows by a token at a time."""

import torch
from peaks import report
from transformers import LlamaConfig, LlamaForCausalLM


def load() -> LlamaForCausalLM:
    torch.manual_seed(0)
    config = LlamaConfig(
        hidden_size=2048, intermediate_size=8192, num_hidden_layers=16, num_attention_heads=32, num_key_value_heads=8
    )
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        return LlamaForCausalLM(config).eval()


def generate(model: LlamaForCausalLM, batch: int, prompt_length: int, new_tokens: int) -> None:
    prompt = torch.randint(3, model.config.vocab_size, (batch, prompt_length), device="cuda")
    model.generate(prompt, min_new_tokens=new_tokens, max_new_tokens=new_tokens, do_sample=False, pad_token_id=0)


if __name__ == "__main__":
    llama = load()
    generate(llama, 8, 512, 32)
    generate(llama, 16, 1024, 32)
    report()
