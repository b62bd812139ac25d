"""How long does one home of the ames table take, and how large is the saved model?"""

import pickle
import timeit
import warnings

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from benchmarks.common import datasets, tuned
from benchmarks.common.records import parser, show
from sqr_oc import SQRRegressor, predict_frame, predict_record, to_onnx


def main() -> None:
    from catboost import CatBoostRegressor
    from lightgbm import LGBMRegressor
    from onnxruntime import InferenceSession, SessionOptions

    X, y = datasets.load("ames", parser(__doc__).parse_args().data_dir)
    torch.set_num_threads(1)
    threadpool_limits(1)
    warnings.simplefilter("ignore")
    text, options = tuned.labels_in(X), SessionOptions()
    filled, coded = X.fillna("none"), X.astype(dict.fromkeys(text, "category"))
    ours = SQRRegressor(random_state=0).fit(X, y)
    quiet = {"thread_count": 1, "silent": True, "allow_writing_files": False}
    catboost = CatBoostRegressor(300, cat_features=text, **quiet).fit(filled, y)
    lightgbm = LGBMRegressor(n_estimators=300, n_jobs=1, verbose=-1).fit(coded, y)
    graph, options.intra_op_num_threads = to_onnx(ours, [0.025, 0.5, 0.975]), 1
    session = InferenceSession(graph.SerializeToString(), options)

    row, record, one, codes = X[:1], X.iloc[0].to_dict(), filled[:1], coded[:1]
    feed = {k: v.to_numpy(object if k in text else float) for k, v in row.fillna("").items()}
    calls = {
        "predict_record": (lambda: predict_record(ours, record), ours),
        "predict_frame": (lambda: predict_frame(ours, row), ours),
        "onnxruntime": (lambda: session.run(None, feed), graph),
        "CatBoost": (lambda: catboost.predict(one), catboost),
        "LightGBM": (lambda: lightgbm.predict(codes), lightgbm),
    }
    table = pd.DataFrame(
        {
            name: {
                "ms": 1e3 * min(timeit.repeat(call, number=1, repeat=200)),
                "MB": len(pickle.dumps(model)) / 1e6,
            }
            for name, (call, model) in calls.items()
        }
    ).T
    show("One row", table.assign(over_catboost=table["ms"] / table.loc["CatBoost", "ms"]))


if __name__ == "__main__":
    main()
