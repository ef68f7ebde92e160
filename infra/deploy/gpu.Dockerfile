# GPU workers: the CPU image and PyTorch, which brings its own CUDA libraries. After saiten:cpu:
#   docker build -f infra/deploy/gpu.Dockerfile -t saiten:gpu .
# Building on that image keeps every library at the version that the rest of the cluster has.
ARG BASE=saiten:cpu
FROM ${BASE}

USER root
# The version that the tests run. Each release picks its own CUDA, and so the driver that nodes need.
ARG TORCH=2.13.0
RUN pip install --no-cache-dir "torch==${TORCH}" "/source[bertscore]"

USER 1000
# "utility" has the NVIDIA runtime mount nvidia-smi, by which `saiten worker --gpu` finds GPUs.
# GKE puts it, and the driver's libraries, under /usr/local/nvidia.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PATH=${PATH}:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    HF_HUB_DISABLE_TELEMETRY=1
