"""A ResNet of one basic block a stage, for 32-pixel images."""

from torch import Tensor, nn


def _normed(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _normed(inputs, outputs, 3, stride), nn.ReLU(inplace=True), _normed(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if inputs == outputs else _normed(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.relu(self.body(x) + self.shortcut(x), inplace=True)


def resnet10(classes: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        _normed(3, 64, 3),
        nn.ReLU(inplace=True),
        Block(64, 64, 1),
        Block(64, 128, 2),
        Block(128, 256, 2),
        Block(256, 512, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(512, classes),
    )
