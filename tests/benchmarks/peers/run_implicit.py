"""implicit's ALS at its defaults: train, and a top ten for every user."""

import json
import os
import resource
import sys
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As implicit asks; its own threads use every core.

import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix, load_npz

train = csr_matrix(load_npz(sys.argv[1]))
began = time.perf_counter()
model = AlternatingLeastSquares(random_state=0)
model.fit(train, show_progress=False)
trained = time.perf_counter()
users = np.arange(min(train.shape[0], 20_000))
lists, _ = model.recommend(users, train[users], N=10)
ended = time.perf_counter()
np.save(sys.argv[2], lists)
figures = {
    "train_seconds": trained - began,
    "seconds": ended - began,
    "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
}
print(json.dumps(figures))
