# Two images. From the repository's root:
#   docker build -f server/deploy/Dockerfile --target serving -t muse-serving:0.1.0 .
#   docker build -f server/deploy/Dockerfile --target training -t muse-training:0.1.0 .
# The serving image has neither torch nor Ray. The training image has every command, and what KubeRay
# needs. Both run as user 10001 and hold no model. constraints.txt pins their packages, except those
# that only Ray's job server needs.

FROM python:3.11-bookworm AS source
# By default hnswlib compiles for the builder's own CPU, and then crashes on an older one.
ENV HNSWLIB_NO_NATIVE=1
WORKDIR /source
COPY . .

FROM source AS serving-wheels
RUN pip wheel --no-cache-dir --constraint constraints.txt --wheel-dir /wheels '.[server]'

FROM source AS training-wheels
# `server` lets `muse shard` read a catalogue. KubeRay submits jobs through `ray[default]`.
RUN pip wheel --no-cache-dir --constraint constraints.txt --wheel-dir /wheels \
    '.[server,train]' 'ray[default]'

FROM python:3.11-slim-bookworm AS base
RUN useradd --uid 10001 --user-group --create-home muse
WORKDIR /home/muse
# The search kernels compile for the CPU that they find, and the rest may be read-only.
ENV NUMBA_CACHE_DIR=/tmp/numba

FROM base AS training
# KubeRay's probes call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=from=training-wheels,source=/wheels,target=/wheels \
    pip install --no-cache-dir --no-index --no-deps /wheels/*.whl
# KubeRay starts Ray, not `muse`. Without this file, Ray asks cloud metadata addresses.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 \
    ORT_DISABLE_TELEMETRY=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    AWS_EC2_METADATA_DISABLED=true
USER 10001:10001
ENTRYPOINT ["muse"]

FROM base AS serving
# Compacted shards are kept there, so that a container that restarts is ready sooner.
ENV MUSE_CACHE=/tmp/muse
RUN --mount=from=serving-wheels,source=/wheels,target=/wheels \
    pip install --no-cache-dir --no-index --no-deps /wheels/*.whl
USER 10001:10001
ENTRYPOINT ["muse"]
