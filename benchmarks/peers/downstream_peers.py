"""Time lifelines or SecActPy on arrays saved by benchmarks/downstream.py; print JSON."""

import json
import sys
import time

import numpy as np
import pandas as pd


def cox(data):
    """The loop that a user would write, timed; then the first models again, fully converged."""
    from lifelines import CoxPHFitter

    table = pd.DataFrame(data["covariates"]).add_prefix("c")
    table = table.assign(time=data["time"], event=data["event"])

    def fit(values, **options):
        model = CoxPHFitter().fit(table.assign(z=values), "time", "event", fit_options=options)
        return model.summary.loc["z", ["coef", "se(coef)", "z", "p"]].tolist()

    start = time.perf_counter()
    usual = [fit(values) for values in data["scores"].T]
    seconds = time.perf_counter() - start
    tight = {"precision": 1e-13, "r_precision": 1e-30, "step_size": 1.0}
    return {
        "seconds": seconds,
        "usual": usual,
        "tight": [fit(v, **tight) for v in data["scores"].T[:100]],
    }


def logistic(data):
    from secactpy.glm import logistic_regression

    shared = np.column_stack([np.ones(len(data["event"])), data["covariates"]])
    start = time.perf_counter()
    fits = [
        logistic_regression(np.column_stack([values, shared]), data["event"] * 1.0, backend="numpy")
        for values in data["scores"].T
    ]
    return {"seconds": time.perf_counter() - start, "z": [fit["z"][0] for fit in fits]}


def patterns(data):
    import sklearn.decomposition  # noqa: F401  Imports are not timed.
    from secactpy.downstream import signaling_pattern

    activity = pd.DataFrame(data["scores"].T, data["proteins"])
    expression = pd.DataFrame(data["counts"].T, data["genes"])
    points, radius = pd.DataFrame(data["points"], columns=["x", "y"]), float(data["radius"])
    start = time.perf_counter()
    found = signaling_pattern(activity, points, expression, 3, radius=radius, sigma=radius / 2)
    return {"seconds": time.perf_counter() - start, "pvalues": found["ccc_sp"]["p"].tolist()}


if __name__ == "__main__":
    job = {"cox": cox, "logistic": logistic, "patterns": patterns}[sys.argv[1]]
    print(json.dumps(job(dict(np.load(sys.argv[2])))))
