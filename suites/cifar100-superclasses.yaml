# Four of CIFAR-100's superclasses as separate tasks, for a table of models by datasets.
datasets: [cifar100:fish, cifar100:flowers, cifar100:insects, cifar100:trees]
models: [small-cnn, speednet]
budget:
  gpu: {trials: 20, seeds: 3}
  cpu: {trials: 8, seeds: 3, time: 30m}
