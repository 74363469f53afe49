"""Trains a mixture of experts on batches of varying length. Routing gives each expert a new size in every step."""

import random

import torch
from peaks import report
from torch import nn
from workload import StepTimer, start

WIDTH, HEADS, EXPERTS, CHOSEN, VOCABULARY = 1024, 16, 8, 2, 16000


class Experts(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH, bias=False), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH, bias=False))
            for _ in range(EXPERTS)
        )

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        tokens = hidden.flatten(0, 1)
        weights, choices = self.router(tokens).softmax(-1).topk(CHOSEN)
        mixed = torch.zeros_like(tokens)
        for number, expert in enumerate(self.experts):
            rows, places = torch.where(choices == number)
            mixed.index_add_(0, rows, expert(tokens[rows]) * weights[rows, places, None])
        return mixed.view_as(hidden)


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.project_in, self.project_out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.moe = Experts()

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        heads = self.project_in(self.norms[0](hidden)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        hidden = hidden + self.project_out(attended.transpose(1, 2).flatten(2))
        return hidden + self.moe(self.norms[1](hidden))


options, timer = start(__doc__, steps=12), StepTimer()
with torch.device("cuda"):
    model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), Block(), Block(), Block(), nn.Linear(WIDTH, VOCABULARY))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

lengths = random.Random(0)
for _ in range(options.steps):
    tokens = torch.randint(VOCABULARY, (8, lengths.randint(128, 1024)), device="cuda")
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    timer.step_ended()
report(loss=loss.item(), **timer.figures())
