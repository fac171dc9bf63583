"""Held-out accuracy on Income in the UCI Adult table, with every fifth row tested.

python tests/benchmarks/adult_accuracy.py path/to/adult.tsv.gz
"""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from graphirl import bn

TARGET_ACCURACY = 0.84


def after_encoding(model):
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(encoder, model)


def main(path):
    X = pd.read_csv(path, sep="\t")
    y = X.pop("Income")
    is_test = np.arange(len(X)) % 5 == 4
    networks = {
        f"network, {structure}": bn.Classifier(structure=structure, missing="*")
        for structure in ("tan", "hill-climbing")
    }
    peers = {
        "logistic regression": after_encoding(LogisticRegression(max_iter=1000)),
        "gradient boosting": after_encoding(HistGradientBoostingClassifier(random_state=0)),
    }
    scores = {}
    for name, model in (networks | peers).items():
        start = time.process_time()
        chances = model.fit(X[~is_test], y[~is_test]).predict_proba(X[is_test])
        scores[name] = {
            "accuracy": accuracy_score(y[is_test], model.classes_[chances.argmax(axis=1)]),
            "log loss": log_loss(y[is_test], chances),
            "CPU seconds": time.process_time() - start,
        }
    print(pd.DataFrame(scores).T.round(4).to_string())
    return int(any(scores[name]["accuracy"] < TARGET_ACCURACY for name in networks))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
