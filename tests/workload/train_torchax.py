"""Trains a small PyTorch text classifier on JAX through torchax, and prints each step's loss.

It knows nothing of tpucache. The text is made up, so that nothing is downloaded.
"""

import argparse
from pathlib import Path

import optax
import torch
import torchax
from torch import nn
from torchax import interop, train

VOCABULARY, LENGTH, CLASSES, WIDTH, HEADS, LAYERS, BATCH = 512, 64, 4, 128, 4, 2, 8


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(0.02 * torch.randn(LENGTH, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, LAYERS)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        return self.head(self.encoder(self.tokens(text) + self.positions).mean(dim=1))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path, help="the folder for the trained model")
parser.add_argument("--steps", type=int, default=5)
args = parser.parse_args()

torch.manual_seed(0)
classifier = Classifier()
texts = torch.randint(VOCABULARY, (args.steps, BATCH, LENGTH))
labels = torch.randint(CLASSES, (args.steps, BATCH))

torchax.enable_globally()
model = interop.JittableModule(classifier.to("jax"))
optimizer = optax.adamw(3e-4)
weights, state = model.params, interop.call_jax(optimizer.init, model.params)
train_step = interop.jax_jit(
    train.make_train_step(
        lambda *inputs: model.functional_call("forward", *inputs), nn.CrossEntropyLoss(), optimizer
    )
)

for step, (text, label) in enumerate(zip(texts, labels, strict=True)):
    loss, weights, state = train_step(
        weights, model.buffers, state, text.to("jax"), label.to("jax")
    )
    print(f"step {step}, loss: {loss.item()}")
torch.save({name: weight.to("cpu") for name, weight in weights.items()}, args.out / "model.pt")
