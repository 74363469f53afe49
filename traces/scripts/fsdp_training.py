"""Trains a small Llama under FSDP2 with mixed precision. It runs as a single rank unless torchrun starts it."""

import os
import random

import torch
from peaks import report
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import LlamaConfig, LlamaForCausalLM
from workload import StepTimer, start

options, timer = start(__doc__, steps=14), StepTimer()
if "RANK" in os.environ:
    torch.distributed.init_process_group("nccl")
else:
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)

config = LlamaConfig(
    vocab_size=16000, hidden_size=1536, intermediate_size=4096, num_hidden_layers=6, num_attention_heads=12
)
config.use_cache = False
with torch.device("cuda"):
    model = LlamaForCausalLM(config)
precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
for part in (*model.model.layers, model):
    fully_shard(part, mp_policy=precision)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

lengths = random.Random(torch.distributed.get_rank())
for _ in range(options.steps):
    tokens = torch.randint(config.vocab_size, (4, lengths.randint(256, 1024)), device="cuda")
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    timer.step_ended()
report(loss=loss.item(), **timer.figures())
torch.distributed.destroy_process_group()
