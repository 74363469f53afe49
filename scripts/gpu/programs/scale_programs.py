"""Train one of several networks for three steps, and print PyTorch's own peak or that it ran out of memory.

usage: scale_programs.py NAME SIZE [LIMIT_BYTES]
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable

import torch
from torch import nn

Loss = Callable[[], torch.Tensor]


def tokens(vocabulary: int, *shape: int) -> torch.Tensor:
    return torch.randint(vocabulary, shape, device="cuda")


def densenet(batch: int) -> tuple[nn.Module, Loss]:
    import torchvision

    model = torchvision.models.densenet121()
    return model, lambda: nn.functional.cross_entropy(
        model(torch.randn(batch, 3, 224, 224, device="cuda")), tokens(1000, batch)
    )


def bert(batch: int) -> tuple[nn.Module, Loss]:
    from transformers import BertConfig, BertForMaskedLM

    model = BertForMaskedLM(BertConfig(num_hidden_layers=4))

    def loss() -> torch.Tensor:
        text = tokens(30000, batch, 256)
        with torch.autocast("cuda", torch.bfloat16):
            return model(input_ids=text, labels=text).loss

    return model, loss


def t5(length: int) -> tuple[nn.Module, Loss]:
    from transformers import T5Config, T5ForConditionalGeneration

    model = T5ForConditionalGeneration(T5Config(num_layers=3, decoder_start_token_id=0))
    return model, lambda: model(input_ids=tokens(32000, 2, length), labels=tokens(32000, 2, length)).loss


def lstm(batch: int) -> tuple[nn.Module, Loss]:
    embedding, recurrent, head = nn.Embedding(20000, 512), nn.LSTM(512, 1024, 2), nn.Linear(1024, 20000)

    def loss() -> torch.Tensor:
        text = tokens(20000, 200, batch)
        return nn.functional.cross_entropy(head(recurrent(embedding(text))[0]).flatten(0, 1), text.flatten())

    return nn.ModuleList([embedding, recurrent, head]), loss


def unet(side: int) -> tuple[nn.Module, Loss]:
    def block(before: int, after: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.SiLU())

    down = nn.ModuleList([block(3, 64), block(64, 128), block(128, 256)])
    up = nn.ModuleList([block(512, 128), block(256, 64), block(128, 3)])

    def loss() -> torch.Tensor:
        x = image = torch.randn(4, 3, side, side, device="cuda")
        skips = []
        with torch.autocast("cuda", torch.bfloat16):
            for layer in down:
                skips.append(layer(x))
                x = nn.functional.max_pool2d(skips[-1], 2)
            for layer in up:
                skip = skips.pop()
                x = layer(torch.cat([nn.functional.interpolate(x, skip.shape[2:]), skip], 1))
            return nn.functional.mse_loss(x, image)

    return nn.ModuleList([down, up]), loss


def compiled(batch: int) -> tuple[nn.Module, Loss]:
    """A gated MLP language model under torch.compile."""
    embedding, head = nn.Embedding(16384, 768), nn.Linear(768, 16384, bias=False)
    layers = [(nn.RMSNorm(768), nn.Linear(768, 4096, bias=False), nn.Linear(2048, 768, bias=False)) for _ in range(3)]

    def forward(text: torch.Tensor) -> torch.Tensor:
        x = embedding(text)
        for norm, widen, narrow in layers:
            gate, value = widen(norm(x)).chunk(2, -1)
            x = x + narrow(nn.functional.silu(gate) * value)
        return nn.functional.cross_entropy(head(x).flatten(0, 1), text.flatten())

    fast = torch.compile(forward)

    def loss() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            return fast(tokens(16384, batch, 1024))

    return nn.ModuleList([embedding, head, *(part for layer in layers for part in layer)]), loss


def train(model: nn.Module, loss: Loss) -> None:
    optimizer = torch.optim.AdamW(model.cuda().parameters())
    for _ in range(3):
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.cuda.synchronize()


def main() -> None:
    programs = {program.__name__: program for program in (densenet, bert, t5, lstm, unet, compiled)}
    if len(sys.argv) > 3:
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction((int(sys.argv[3]) + 0.5) / total)
    torch.manual_seed(0)
    try:
        train(*programs[sys.argv[1]](int(sys.argv[2])))
    except RuntimeError as error:
        # cuDNN's error is for a convolution none of whose kernels got its workspace.
        if "out of memory" not in str(error) and "unable to find an engine" not in str(error):
            raise
        print(json.dumps({"ran": False}))
    else:
        print(json.dumps({"ran": True, "peak_reserved_bytes": torch.cuda.max_memory_reserved()}))


if __name__ == "__main__":
    main()
