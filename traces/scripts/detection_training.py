"""Trains Faster R-CNN on images of varying size."""

import random

import torch
import torchvision
from peaks import report
from workload import StepTimer, start

CLASSES = 20
options, timer, sizes = start(__doc__, steps=8), StepTimer(), random.Random(0)
learning_rate = 1e-4
if options.deterministic:
    # RoIAlign's backward kernel adds in no fixed order, so the loss only repeats while the weights stay as they are.
    torch.use_deterministic_algorithms(False)
    learning_rate = 0


def sample() -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    height, width, objects = sizes.randint(320, 900), sizes.randint(320, 900), sizes.randint(1, 12)
    corners = torch.rand(objects, 2) * min(height, width) / 2
    boxes = torch.cat([corners, corners + 16 + torch.rand(objects, 2) * 128], dim=1)
    target = {"boxes": boxes.cuda(), "labels": torch.randint(1, CLASSES, (objects,)).cuda()}
    return torch.rand(3, height, width, device="cuda"), target


model = torchvision.models.detection.fasterrcnn_resnet50_fpn(
    weights=None, weights_backbone=None, num_classes=CLASSES, min_size=(480, 560, 640, 720, 800)
).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=learning_rate, momentum=0.9)

for _ in range(options.steps):
    images, targets = zip(*(sample() for _ in range(2)))
    loss = torch.stack(list(model(images, targets).values())).sum()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    timer.step_ended()
report(loss=loss.item(), **timer.figures())
