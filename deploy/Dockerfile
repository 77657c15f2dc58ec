# The image of Beam workers and Kubeflow tasks. From the repository's root:
#   docker build -f deploy/Dockerfile -t REGISTRY/deixis:0.3.0 .
# Add --build-arg EXTRAS=gcp,kfp,gpu for GPUs. Python's and Beam's versions must be the launcher's.
FROM apache/beam_python3.11_sdk:2.78.0 AS beam
FROM python:3.11-slim

ARG EXTRAS=gcp,kfp
COPY --from=beam /opt/apache/beam /opt/apache/beam
# Java is for METEOR.
RUN apt-get update && apt-get install -y --no-install-recommends default-jre-headless && rm -rf /var/lib/apt/lists/*
RUN --mount=target=/source,rw pip install --no-cache-dir --constraint /source/engines.lock "/source[${EXTRAS}]"

# Where GKE and Dataflow mount the NVIDIA driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

# Workers then start without the internet, and don't each download gigabytes.
ENV HF_HOME=/opt/weights
RUN python -m deixis.models.downloads

# Kubeflow replaces this with each task's own command.
ENTRYPOINT ["/opt/apache/beam/boot"]
