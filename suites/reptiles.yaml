# CIFAR-100's five reptiles: the published small CNN against speednet and a DINOv2 probe.
datasets: [reptiles]
models: [small-cnn, speednet, dinov2-probe]
budget:
  gpu: {trials: 50, seeds: 5}
  cpu: {trials: 20, seeds: 3, time: 30m}
