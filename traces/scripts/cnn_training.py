"""Six steps of ResNet-50 under mixed precision, then an evaluation with a larger batch."""

import torch
import torchvision
from peaks import report, tensor_bytes

torch.manual_seed(0)
model = torchvision.models.resnet50().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

for _ in range(6):
    images = torch.randn(64, 3, 224, 224).pin_memory().cuda(non_blocking=True)
    labels = torch.randint(1000, (64,), device="cuda")
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

with torch.profiler.record_function("evaluation"), torch.no_grad():
    model.eval()(torch.randn(256, 3, 224, 224, device="cuda"))
report(kinds=tensor_bytes(model, optimizer))
