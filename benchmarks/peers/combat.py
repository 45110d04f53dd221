"""Time inmoose's and scanpy's ComBat: combat.py FOLDER PEER [covariates|nonparametric]."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

warnings.simplefilter("ignore")
folder, peer, *flags = Path(sys.argv[1]), *sys.argv[2:]
values, sheet = np.load(folder / "values.npy"), pd.read_csv(folder / "sheet.csv", index_col=0)
covariates = ["label"] if "covariates" in flags else None


def with_inmoose():
    from inmoose.pycombat import pycombat_norm

    genes = np.ascontiguousarray(values.T)
    options = {"covar_mod": covariates and sheet[covariates].reset_index(drop=True)}
    options["par_prior"] = "nonparametric" not in flags
    return lambda: np.asarray(pycombat_norm(genes, list(sheet["batch"]), **options)).T


def with_scanpy():
    import scanpy

    adata = scanpy.AnnData(values, obs=sheet)
    return lambda: scanpy.pp.combat(adata, "batch", covariates=covariates, inplace=False)


correct = {"inmoose": with_inmoose, "scanpy": with_scanpy}[peer]()
times = []
while len(times) < 2 and sum(times) < 10:
    start = time.perf_counter()
    corrected = correct()
    times.append(time.perf_counter() - start)
np.save(folder / "theirs.npy", corrected[:50])
print(json.dumps(min(times)))
