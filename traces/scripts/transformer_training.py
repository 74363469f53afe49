"""GPT-2 training on batches of varying length.

It makes the same requests in every run, whatever PYTORCH_ALLOC_CONF says, so a trace of one run predicts the others.
"""

import argparse
import random

import torch
from peaks import report, tensor_bytes
from transformers import GPT2Config, GPT2LMHeadModel

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=24)
parser.add_argument("--limit", type=int, help="cap the pool at this many bytes")
options = parser.parse_args()

if options.limit:
    torch.cuda.set_per_process_memory_fraction((options.limit + 0.5) / torch.cuda.get_device_properties(0).total_memory)
torch.manual_seed(0)
lengths = random.Random(0)
config = GPT2Config(use_cache=False)
with torch.device("cuda"):
    model = GPT2LMHeadModel(config).train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

for step in range(options.steps):
    tokens = torch.randint(config.vocab_size, (8, lengths.randint(64, 1024)), device="cuda")
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    if step == 0:
        kinds = tensor_bytes(model, optimizer)
    optimizer.zero_grad()
report(kinds=kinds)
