"""Training whose batches are copied and augmented on two side streams, and handed over with record_stream."""

import random

import torch
from peaks import report
from torch import nn

torch.manual_seed(0)
sizes = random.Random(0)
model = nn.Sequential(nn.Linear(4096, 8192), nn.GELU(), nn.Linear(8192, 4096)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
pinned = torch.randn(8192, 4096).pin_memory()
main, sides = torch.cuda.current_stream(), [torch.cuda.Stream(), torch.cuda.Stream()]

for step in range(60):
    side = sides[step % 2]
    with torch.cuda.stream(side), torch.cuda.nvtx.range("prefetch"):
        batch = pinned[: sizes.randint(1024, 8192)].cuda(non_blocking=True)
        batch = batch + 0.1 * torch.randn_like(batch)
    main.wait_stream(side)
    batch.record_stream(main)
    loss = nn.functional.mse_loss(model(batch), batch)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 10 == 9:
        loss.item()
report()
