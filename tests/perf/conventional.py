"""The conventional stack: `small-cnn` tuned as the Ray Tune, Optuna and albumentations tutorials teach.

    python tests/perf/conventional.py reptiles --trials 8 --epochs 8 [--expert]

A stock Ray start contacts cloud metadata addresses, so run this with no network; `same_work.py` does.
It is given its images already decoded, and it stops early by the same rule as bench's recipe.
"""

import argparse
import json
import os
import tempfile

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations
import cv2
import numpy as np
import torch
from ray import tune
from ray.tune.search.optuna import OptunaSearch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from benchmark.data.dataset import open_dataset

PATIENCE = 5


class Images(Dataset):
    def __init__(self, pixels, labels, transform=None):
        self.pixels, self.labels, self.transform = pixels, labels, transform

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        image = self.pixels[index]
        if self.transform:
            image = self.transform(image=image)["image"]
        return torch.tensor(image).permute(2, 0, 1).float() / 255, int(self.labels[index])


def small_cnn(classes, dropout):
    layers = []
    for inputs, outputs in ((3, 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Flatten(), nn.Linear(2048, 128), nn.ReLU(), nn.Dropout(dropout), nn.Linear(128, classes)]
    return nn.Sequential(*layers, *head)


def augmentation(strength):
    angle, shift = 30 * strength, 0.2 * strength
    move = albumentations.Affine(
        rotate=(-angle, angle), translate_percent=(-shift, shift), border_mode=cv2.BORDER_REPLICATE, p=1
    )
    return albumentations.Compose([move, albumentations.HorizontalFlip(p=min(strength, 0.5))])


def train(config, data, epochs, expert):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layout = torch.channels_last if expert else torch.contiguous_format
    network = small_cnn(int(data["train"][1].max()) + 1, config["dropout"]).to(device, memory_format=layout)
    optimiser = torch.optim.Adam(network.parameters(), lr=config["lr"], fused=expert or None)
    training = DataLoader(Images(*data["train"], augmentation(config["augment"])), 32, shuffle=True)
    validation = DataLoader(Images(*data["validation"]), 256)
    best, stale = float("inf"), 0
    for _ in range(epochs):
        network.train()
        for images, labels in training:
            optimiser.zero_grad()
            logits = network(images.to(device, memory_format=layout))
            nn.functional.cross_entropy(logits, labels.to(device)).backward()
            optimiser.step()
        network.eval()
        with torch.no_grad():
            logits = torch.cat([network(x.to(device, memory_format=layout)).cpu() for x, _ in validation])
        labels = torch.tensor(data["validation"][1])
        loss = nn.functional.cross_entropy(logits, labels).item()
        tune.report({"accuracy": (logits.argmax(1) == labels).float().mean().item()})
        best, stale = (loss, 0) if loss < best else (best, stale + 1)
        if stale == PATIENCE:
            break


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("dataset")
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--expert", action="store_true")
    options = parser.parse_args()
    dataset = open_dataset(options.dataset)
    pixels = np.load(dataset.prepared(32, None))
    splits = {"train": dataset.train, "validation": dataset.validation}
    data = {name: (pixels[split.indices], split.labels) for name, split in splits.items()}
    trainable = tune.with_parameters(train, data=data, epochs=options.epochs, expert=options.expert)
    space = {
        "lr": tune.loguniform(2e-4, 5e-3),
        "dropout": tune.uniform(0, 0.5),
        "augment": tune.uniform(0, 1),
    }
    with tempfile.TemporaryDirectory() as storage:
        results = tune.Tuner(
            tune.with_resources(trainable, {"cpu": 1, "gpu": 0.25 * torch.cuda.is_available()}),
            param_space=space,
            tune_config=tune.TuneConfig(
                metric="accuracy",
                mode="max",
                search_alg=OptunaSearch(seed=0),
                num_samples=options.trials,
                reuse_actors=options.expert,
            ),
            run_config=tune.RunConfig(storage_path=storage, verbose=0),
        ).fit()
    assert not results.errors
    epochs = sum(result.metrics["training_iteration"] for result in results)
    print(json.dumps({"epochs": epochs, "best": results.get_best_result().metrics["accuracy"]}))


if __name__ == "__main__":
    main()
