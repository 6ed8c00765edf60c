# CIFAR-100: the published ResNet against speednet and a DINOv2 probe.
datasets: [cifar100]
models: [resnet10-cifar, speednet, dinov2-probe]
budget:
  gpu: {trials: 20, seeds: 3}
  cpu: {trials: 8, seeds: 1, time: 30m}  # The networks trained from scratch are shortened to fit.
