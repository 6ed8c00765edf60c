"""A dataset whose class is two bits, and models that can each see only one of them."""

import time
from pathlib import Path

from benchmark.api import Candidate, DatasetPlugin, ModelPlugin, Probe, Recipe, Sample
from benchmark.errors import WeightsError


class TwoBits(DatasetPlugin):
    """The red channel's brightness gives one bit of the class, and the green channel's the other."""

    images: int = 240
    shift_test_labels: int = 0
    multi_label: bool = False
    official_test: bool = True

    def samples(self):
        import numpy as np

        random = np.random.default_rng(0)
        for index in range(self.images):
            image = random.integers(0, 200, (8, 8, 3), dtype=np.uint8)
            image[..., 0] += 30 * (index % 2)
            image[..., 1] += 30 * (index // 2 % 2)
            is_test = self.official_test and index % 5 == 0
            number = (index + self.shift_test_labels * is_test) % 4
            label = ["red"] * (number % 2) + ["green"] * (number // 2) if self.multi_label else "abcd"[number]
            yield Sample(
                image=image,
                label=label,
                split="test" if is_test else "train",
                group=None if self.official_test else index // 3,
            )


def _one_channel(channel, delay=0.0):
    from torch import nn

    class OneChannel(nn.Module):
        def forward(self, images):
            started = time.process_time()
            while time.process_time() - started < delay:
                pass
            return nn.functional.avg_pool2d(images[:, channel : channel + 1], 4).flatten(1)

    return OneChannel()


class ChannelProbe(ModelPlugin):
    """A frozen backbone that pools one channel. Each pass takes `delay` seconds of processor time."""

    channel: int = 0
    delay: float = 0
    missing: bool = False

    @classmethod
    def candidates(cls, task, gpu):
        found = [
            Candidate(name=name, options={"channel": at}, milliseconds=0.1)
            for at, name in enumerate(("red", "green", "blue"))
        ]
        return [
            *found,
            Candidate(name="slow", options={"channel": 1, "delay": 0.001}, milliseconds=1e9),
            Candidate(name="gone", options={"missing": True}, milliseconds=0.1),
        ]

    def recipe(self, task):
        return Recipe(
            size=8, epochs=4, batch_size=32, lr=0.002, mixed_precision=False, probe=Probe(views=0.5)
        )

    def weights(self) -> Path | None:
        if self.missing:
            raise WeightsError("The weights cannot be downloaded.")
        return Path(__file__)  # Any file will do, since there is nothing to load.

    def load(self, network, weights):
        pass

    def build(self, task, recipe):
        return _one_channel(self.channel, self.delay)


class ChannelNetwork(ModelPlugin):
    """A linear model on one channel."""

    channel: int = 0

    @classmethod
    def candidates(cls, task, gpu):
        return [
            Candidate(name=name, options={"channel": at}, milliseconds=0.1)
            for at, name in enumerate(("red", "green"))
        ]

    def recipe(self, task):
        return Recipe(size=8, epochs=20, batch_size=32, lr=0.2, dropout=0, mixed_precision=False)

    def build(self, task, recipe):
        from torch import nn

        return nn.Sequential(
            _one_channel(self.channel), nn.Dropout(recipe.dropout), nn.Linear(4, task.classes)
        )


class RedProbeOrTwoChannels(ChannelProbe):
    """Offers a probe that sees one bit, and a network that sees both."""

    whole: bool = False

    @classmethod
    def candidates(cls, task, gpu):
        return [
            Candidate(name="red", family="probe", milliseconds=0.1),
            Candidate(name="both", family="network", options={"whole": True}, milliseconds=0.1),
        ]

    def recipe(self, task):
        network = Recipe(size=8, epochs=60, batch_size=32, lr=0.1, dropout=0, mixed_precision=False)
        return network if self.whole else super().recipe(task)

    def build(self, task, recipe):
        from torch import nn

        network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, task.classes))
        return network if self.whole else super().build(task, recipe)


class RedNetworkOrFullProbe(RedProbeOrTwoChannels):
    """Offers a network that sees one bit, and a probe that sees both."""

    @classmethod
    def candidates(cls, task, gpu):
        return [
            Candidate(name="red", family="network", options={"whole": True}, milliseconds=0.1),
            Candidate(name="both", family="probe", milliseconds=0.1),
        ]

    def build(self, task, recipe):
        from torch import nn

        if self.whole:
            return ChannelNetwork().build(task, recipe)
        return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
