"""Time a reference run of multidms 0.4.0 or 1.2.0 on encoded variants, and print its parameters.

Arguments: a folder of ``x<d>.npz`` and ``y<d>.npy`` per condition, the reference first and the
wildtype in row 0; and the number of iterations (0.4.0) or sweeps (1.2.0). Encoding is not timed.
"""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import jax.numpy as jnp
import multidms
import numpy as np
from jax.experimental.sparse import BCOO
from scipy import sparse

folder, steps = Path(sys.argv[1]), int(sys.argv[2])
names = sorted(path.stem[1:] for path in folder.glob("x*.npz"))
matrices = {name: sparse.load_npz(folder / f"x{name}.npz") for name in names}
scores = {name: np.load(folder / f"y{name}.npy") for name in names}


def version_040():
    data = SimpleNamespace(
        mutations=range(matrices["0"].shape[1]),
        conditions=names,
        reference="0",
        training_data={
            "X": {name: BCOO.from_scipy_sparse(x) for name, x in matrices.items()},
            "y": {name: jnp.array(y) for name, y in scores.items()},
        },
    )
    model = multidms.Model(data, alpha_d=True)
    penalties = {"scale_coeff_ridge_beta": 1e-7, "scale_coeff_ridge_alpha_d": 1e-3}
    model.fit(lasso_shift=4e-5, tol=1e-6, maxiter=steps, **penalties)
    fitted = model.params
    return {
        "effects": [(fitted["beta"] + fitted[f"shift_{name}"]).tolist() for name in names],
        "beta0": [float((fitted["beta_naught"] + fitted[f"alpha_{name}"])[0]) for name in names],
        "alpha": [float(fitted["theta"]["ge_scale"][0])] * len(names),
        "bias": float(fitted["theta"]["ge_bias"][0]),
    }


def version_120():
    from multidms import jaxmodels

    data = {
        name: jaxmodels.Data(
            x_wt=jnp.array(x[[0]].toarray()[0]),
            X=BCOO.from_scipy_sparse(x[1:]),
            functional_scores=jnp.array(scores[name][1:]),
        )
        for name, x in matrices.items()
    }

    def mean_loss(model, data, **options):
        sums = jaxmodels.functional_score_loss(model, data, **options)
        return {name: total / len(data[name].functional_scores) for name, total in sums.items()}

    inner = {"tol": 1e-4, "maxls": 40, "maxiter": 10}
    model, _ = jaxmodels.fit(
        data,
        "0",
        l2reg=1e-6,
        fusionreg=8e-5,
        beta0_ridge=0.01,
        block_iters=steps,
        block_tol=1e-6,
        ge_kwargs=inner,
        cal_kwargs=inner,
        global_epistasis=jaxmodels.Sigmoid(),
        loss_fn=mean_loss,
        warmstart=False,
        alpha_init=dict.fromkeys(names, 6.0),
        beta_clip_range=(-10, 10),
    )
    return {
        "effects": [model.φ[name].β.tolist() for name in names],
        "beta0": [float(model.φ[name].β0) for name in names],
        "alpha": [float(model.α[name]) for name in names],
    }


start = time.perf_counter()
result = version_040() if multidms.__version__ == "0.4.0" else version_120()
print(json.dumps(result | {"seconds": time.perf_counter() - start}))
