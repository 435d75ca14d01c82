"""Trains a small convolutional network in Keras 3 on JAX, and prints the loss after each step.

It knows nothing of tpucache. The images are made up, so that nothing is downloaded.
"""

import argparse
import os
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np
from keras import layers

SIDE, CLASSES, BATCH = 32, 10, 8


def convolutions(filters: int) -> list[keras.Layer]:
    return [
        layers.Conv2D(filters, 3, padding="same", use_bias=False),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.MaxPooling2D(),
    ]


def classifier() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((SIDE, SIDE, 3)),
            layers.Rescaling(1 / 255),
            *convolutions(32),
            *convolutions(64),
            layers.Flatten(),
            layers.Dense(128, activation="relu"),
            layers.Dropout(0.3),
            layers.Dense(CLASSES),
        ]
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path, help="the folder for the trained model")
parser.add_argument("--steps", type=int, default=5)
args = parser.parse_args()

keras.utils.set_random_seed(0)
model = classifier()
model.compile(
    optimizer=keras.optimizers.AdamW(1e-3),
    loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    metrics=["accuracy"],
)

rng = np.random.default_rng(0)
images = rng.integers(256, size=(args.steps * BATCH, SIDE, SIDE, 3), dtype=np.uint8)
labels = rng.integers(CLASSES, size=len(images))
report = keras.callbacks.LambdaCallback(
    on_train_batch_end=lambda step, logs: print(f"step {step}, loss: {float(logs['loss'])}")
)
model.fit(images, labels, batch_size=BATCH, callbacks=[report], verbose=0)
model.save(args.out / "model.keras")
