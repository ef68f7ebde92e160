# GPU workers: the CPU image and PyTorch, which brings its own CUDA libraries. After saiten:cpu:
#   docker build -f infra/deploy/gpu.Dockerfile -t saiten:gpu .
# Building on that image keeps every library at the version that the rest of the cluster has.
ARG BASE=saiten:cpu
FROM ${BASE}

USER root
RUN pip install --no-cache-dir "/source[bertscore]"

USER 1000
# "utility" has the NVIDIA runtime mount nvidia-smi, by which `saiten worker --gpu` finds GPUs.
# GKE puts it, and the driver's libraries, under /usr/local/nvidia.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PATH=${PATH}:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    HF_HUB_DISABLE_TELEMETRY=1
