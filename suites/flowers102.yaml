# Flowers-102: the published progressive EfficientNet against a DINOv2 probe at two sizes.
datasets: [flowers102]
models:
  - efficientnet-b4-progressive
  - dinov2-probe
  - plugin: dinov2-probe
    name: dinov2-probe-112
    recipe: {size: 112}
budget:
  gpu: {trials: 20, seeds: 3}
  cpu: {trials: 20, seeds: 3, time: 30m}  # A model that cannot be shortened enough waits for a rerun.
