"""Plain ReLU stacks in Keras on JAX, with its default Adam. Runs in an environment of its own.

Arguments: a .npz of x and y, and JSON with `stacks`, and `epochs` or `seconds`.
"""

import json
import os
import sys
import time

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np

VALIDATION = 10_000


class Clock(keras.callbacks.Callback):
    def __init__(self, limit):
        self.limit, self.start, self.epochs = limit, time.perf_counter(), []

    def on_epoch_end(self, epoch, logs):
        self.epochs.append((time.perf_counter() - self.start, float(logs["val_loss"])))
        self.model.stop_training = self.epochs[-1][0] >= self.limit


def train(x, y, hidden, task):
    clock = Clock(task.get("seconds", np.inf))
    layers = [keras.layers.Dense(width, activation="relu") for width in hidden]
    last = keras.layers.Dense(y.shape[1], dtype="float32")
    model = keras.Sequential([keras.Input(x.shape[1:]), *layers, last])
    loss = keras.losses.BinaryCrossentropy(from_logits=True) if task.get("classify") else "mse"
    model.compile("adam", loss, steps_per_execution=task.get("steps_per_execution", 50))
    model.fit(
        x[VALIDATION:],
        y[VALIDATION:],
        batch_size=1000,
        epochs=task.get("epochs", 5000),
        validation_data=(x[:VALIDATION], y[:VALIDATION]),
        validation_batch_size=VALIDATION,
        callbacks=[clock],
        verbose=0,
    )
    return clock.epochs


def main():
    data, task = np.load(sys.argv[1]), json.loads(sys.argv[2])
    keras.config.set_dtype_policy(task.get("policy", "float32"))
    x, y = (((v - v.mean(0)) / v.std(0)).astype(np.float32) for v in (data["x"], data["y"]))
    y = data["y"].astype(np.float32) if task.get("classify") else y
    keras.utils.set_random_seed(0)
    print(json.dumps([train(x, y, hidden, task) for hidden in task["stacks"]]))


if __name__ == "__main__":
    main()
