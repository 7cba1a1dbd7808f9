"""Feedmill beside tuned peers. `docs/benchmarks.md` describes the method."""

import os

# Set before any peer is imported, and inherited by every worker: no library is to probe for a
# cloud machine or report usage, and no peer is to start threads that one core cannot run.
os.environ.update(
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    CUDA_VISIBLE_DEVICES="",
    TF_CPP_MIN_LOG_LEVEL="2",
    TOKENIZERS_PARALLELISM="false",
    OPENBLAS_NUM_THREADS="1",
)
