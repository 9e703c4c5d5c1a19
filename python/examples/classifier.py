"""The worker of `examples/run python-workers`: a small convolutional network, or the TorchScript file in $MODEL."""

import os

import torch
from torch import nn

import tensorferry

torch.set_num_threads(1)  # The workers share the processors.
torch.manual_seed(0)
if path := os.environ.get("MODEL"):
    model = torch.jit.load(path)
else:
    model = nn.Sequential(nn.Conv2d(3, 16, 8, 8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))
model.eval()


def predict(request: tensorferry.Message) -> dict[str, object]:
    with torch.no_grad():
        return {"scores": model(request.to_torch()["images"])}
