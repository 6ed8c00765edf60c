# A first run on scikit-learn's digits: under a minute, with no download.
datasets: [digits]
models:
  - plugin: small-cnn
    recipe: {epochs: 12}
  - plugin: speednet
    recipe: {epochs: 6}
recipe:
  policy: {flip: none}  # A mirrored digit is not the same digit.
budget: {trials: 8, seeds: 3}
