"""Jitted functions on a cluster of dask workers, and under joblib.

Called on a Dask array, a function becomes one task for each chunk. It can also be
sent to a worker like any other. Each worker compiles for its own processor, or finds
the code in the disk cache. Dask and joblib both tell their worker processes how many
threads to use, and tensolve follows them.

    pip install "dask[array,distributed]" joblib
    python examples/dask_cluster.py
"""

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster
from joblib import Parallel, delayed

import tensolve


def softmax(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


@tensolve.jit(strict=True)
def entropy(x):
    p = softmax(x)
    return -(p * np.log(p)).sum(axis=1, keepdims=True)


def main():
    rows = da.random.default_rng(0).normal(size=(4000, 250), chunks=(1000, -1))
    x = rows.compute()
    expected = entropy.__wrapped__(x)

    with (
        LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        np.testing.assert_allclose(entropy(rows).compute(), expected)

        uniform = client.submit(np.ones, (100, 250))
        np.testing.assert_allclose(
            client.submit(entropy, uniform).result(), np.log(250)
        )

        threads = list(client.run(tensolve.get_num_threads).values())
        print(f"dask agrees with NumPy; threads for each task: {threads}")

    parts = Parallel(n_jobs=2)(delayed(entropy)(part) for part in np.split(x, 4))
    np.testing.assert_allclose(np.concatenate(parts), expected)
    print("joblib agrees with NumPy")


if __name__ == "__main__":
    main()
