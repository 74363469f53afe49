"""Private pools: a captured training step, inference graphs that share a pool, and a MemPool."""

import torch
from peaks import report
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(*[nn.Sequential(nn.Linear(2048, 2048), nn.LayerNorm(2048), nn.GELU()) for _ in range(6)]).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
batch = torch.randn(4096, 2048, device="cuda")


def train_step() -> None:
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()


def train() -> None:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            train_step()
    torch.cuda.current_stream().wait_stream(side)
    optimizer.zero_grad()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        train_step()
    for _ in range(20):
        batch.copy_(torch.randn_like(batch))
        graph.replay()
    optimizer.zero_grad()


def serve() -> None:
    pool, graphs = torch.cuda.graph_pool_handle(), []
    for rows in (4096, 1024, 256, 16):
        graph = torch.cuda.CUDAGraph()
        with torch.no_grad(), torch.cuda.graph(graph, pool=pool):
            graphs.append((graph, model(batch[:rows])))
    for graph, output in graphs * 5:
        graph.replay()
        output.softmax(-1)


def use_scratch_pool() -> None:
    pool = torch.cuda.MemPool()
    for rows in (512, 2048, 1024):
        with torch.no_grad(), torch.cuda.use_mem_pool(pool):
            model(batch[:rows])


train()
serve()
use_scratch_pool()
torch.cuda.empty_cache()
train_step()
report()
