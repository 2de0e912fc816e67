# Build it from the repository's root. By default the image has every service and command. With
# ROLE set to peer, owner, http or dashboard, it installs only what that service runs.
ARG BASE=python:3.11-slim

FROM ${BASE} AS inputs
WORKDIR /build
COPY pyproject.toml uv.lock ./
# With wheels in deploy/wheels, no package index is asked. The folder may be absent: COPY takes a
# pattern that matches nothing as long as another source matches, and no fixed folder leads to it.
COPY pyproject.toml deplo[y]/wheel[s] /wheels/

FROM inputs AS installer
ENV UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
RUN set -e; \
    if ls /wheels/*.whl >/dev/null 2>&1; then echo --no-index --find-links /wheels; fi >index; \
    python3 -m venv /tools; \
    /tools/bin/pip install --quiet --no-cache-dir $(cat index) uv

FROM installer AS dependencies
ARG ROLE=
RUN set -e; \
    /tools/bin/uv export --quiet --frozen --no-dev ${ROLE:+--only-group $ROLE} --no-emit-project \
        -o requirements.txt; \
    python3 -m venv --without-pip /opt/trustveil; \
    /tools/bin/uv pip install -p /opt/trustveil $(cat index) --require-hashes -r requirements.txt

FROM installer AS package
COPY README.md ./
COPY services services
RUN python3 -m venv --without-pip /opt/trustveil \
    && /tools/bin/uv pip install -p /opt/trustveil $(cat index) --no-deps --prefix /package .

FROM ${BASE}
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp trustveil \
    && install -d -o trustveil -g trustveil -m 700 /data
COPY --from=dependencies /opt/trustveil /opt/trustveil
COPY --from=package /package /opt/trustveil
ENV PATH=/opt/trustveil/bin:$PATH PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1 TRUSTVEIL_CLUSTER=/data
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["trustveil"]
CMD ["--help"]
