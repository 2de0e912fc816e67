"""implicit's ALS behind FastAPI and one uvicorn worker, under the same wrk command as ours."""

import json
import subprocess
import sys
import threading
import time

import numpy as np
import uvicorn
from fastapi import FastAPI
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

events_file, port, *load = sys.argv[1:]
events = np.load(events_file)
users, items = events["user_index"], events["item_index"]
seen = csr_matrix((np.ones(len(users), np.float32), (users, items)))
row_of = {user: row for row, user in enumerate(events["users"].tolist())}
ids, titles = events["items"].tolist(), events["titles"].tolist()
threadpool_limits(1, "blas")
model = AlternatingLeastSquares()
model.fit(seen, show_progress=False)
app = FastAPI()


@app.get("/v1/users/{user}/recommendations")
async def recommend(user: str, n: int = 10) -> dict:
    row = row_of[user]
    best, scores = model.recommend(row, seen[row], N=n)
    ranked = zip(best.tolist(), scores.tolist(), strict=True)
    return {"items": [{"item": ids[i], "title": titles[i], "score": s} for i, s in ranked]}


server = uvicorn.Server(uvicorn.Config(app, port=int(port), log_level="error", access_log=False))
threading.Thread(target=server.run, daemon=True).start()
while not server.started:
    time.sleep(0.05)
began = time.process_time()
output = subprocess.run(load, check=True, capture_output=True, text=True).stdout
print(json.dumps(json.loads(output.splitlines()[-1]) | {"cpu": time.process_time() - began}))
