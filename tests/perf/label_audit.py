"""How many planted wrong labels `bench audit` ranks first, and how long it takes.

    python tests/perf/label_audit.py FOLDER

FOLDER is any dataset with one label for each image. A tenth of its labels are changed at random, and the
figure is their share among as many top suspects. If cleanlab is installed, it is measured on the same
features.
"""

import argparse
import os
import time
from importlib.util import find_spec
from tempfile import TemporaryDirectory

import numpy as np

from benchmark.data.dataset import open_unsplit
from benchmark.data.parallel import silent
from benchmark.label_audit.suspects import rank_labels
from benchmark.planning.default_features import default_features


def cleanlab_scores(features, labels):
    """cleanlab's usual recipe: its label quality, from five folds of logistic regression."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    centred = [part - part.mean(axis=0) for part in features]
    rows = np.hstack([part / np.linalg.norm(part, axis=1).mean() for part in centred])
    probabilities = cross_val_predict(LogisticRegression(max_iter=1000), rows, labels, method="predict_proba")
    return -get_label_quality_scores(labels, probabilities)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()

    start, processor = time.perf_counter(), time.process_time()
    with TemporaryDirectory() as cache:
        os.environ["BENCH_CACHE_DIR"] = cache
        dataset = open_unsplit(arguments.folder)
        features = default_features(dataset, silent)
    rank_labels(dataset, features)
    seconds, processor = time.perf_counter() - start, time.process_time() - processor
    print(f"{len(dataset):,} images, cold cache: {seconds:.0f} s ({processor:.0f} s of processor time)")

    methods = {"bench": lambda: rank_labels(dataset, features).scores}
    if find_spec("cleanlab"):
        methods["cleanlab"] = lambda: cleanlab_scores(features, dataset.labels)
    truth, classes, found = dataset.labels, len(dataset.all_classes), {name: [] for name in methods}
    for seed in range(arguments.repeats):
        random = np.random.default_rng(100 + seed)
        changed = random.permutation(len(truth)) < len(truth) // 10
        dataset.labels = np.where(changed, (truth + random.integers(1, classes, len(truth))) % classes, truth)
        for name, method in methods.items():
            found[name].append(changed[np.argsort(-method())[: changed.sum()]].mean())
    for name, shares in found.items():
        print(f"{name}: {np.mean(shares):.1%} (from {min(shares):.1%} to {max(shares):.1%})")


if __name__ == "__main__":
    main()
