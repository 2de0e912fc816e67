"""Settings that libraries read from the environment, which must be made before they load."""

import os


def service_environment() -> dict[str, str]:
    # Services share cores with each other, and threads inside BLAS would only contend for them.
    # OMP_NUM_THREADS is left alone, as it would hold Arrow and the owner's work to one core too.
    threads = os.environ.get("OMP_NUM_THREADS", "1")
    defaults = {
        "OPENBLAS_NUM_THREADS": threads,
        "MKL_NUM_THREADS": threads,
        "GRPC_VERBOSITY": "NONE",
        # Arrow's unused allocator would start a thread, and so keep the supervisor from forking.
        "JE_ARROW_MALLOC_CONF": "background_thread:false",
    }
    return defaults | dict(os.environ)
