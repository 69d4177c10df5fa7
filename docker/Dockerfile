# Targets: `service` (controller, dashboard, Ray head), `worker` and `worker-cuda`.
# All have one base, since the nodes of a Ray cluster need the same release of Python.
# It is not an empty stage, since Podman would then share no layers among compose's services.
FROM python:3.11.14-slim-bookworm AS base
# Workers build exported models to time them, and the controller to check them.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev make \
    && rm -rf /var/lib/apt/lists/*
# A new named volume takes its owner from the folder that it is mounted on.
RUN groupadd --gid 10001 codes \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/codes --no-create-home codes \
    && install -d -o codes -g codes /var/lib/codes /secrets/token /secrets/database
# Where to take torch from. Without it pip takes its usual build, which on Linux includes CUDA.
# The image's history shows this value, so it must hold no password.
ARG TORCH_INDEX=
# The packages are installed in place, since Podman takes minutes to copy them from another stage.
# What .dockerignore admits therefore stays in a layer.
COPY . /src
RUN --mount=type=cache,target=/root/.cache/pip \
    cd /src && sh docker/install.sh /opt/codes && rm -r /src
# The last setting is for the `ray` commands that KubeRay runs by itself.
ENV PATH=/opt/codes/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    CODES_HOME=/var/lib/codes \
    RAY_USAGE_STATS_ENABLED=0
WORKDIR /var/lib/codes

FROM base AS worker
USER 10001:10001
CMD ["codes", "worker", "--help"]

# CUDA's libraries come with torch, and the driver from the host.
FROM worker AS worker-cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN python -c "import torch; assert torch.version.cuda, 'TORCH_INDEX gave a build without CUDA'"

FROM base AS service
COPY docker/make_secrets.py /opt/codes/make_secrets.py
USER 10001:10001
EXPOSE 8000 8080
CMD ["codes", "serve", "--host", "0.0.0.0"]
