# Any Debian-like image with python3 (3.11 or later) and its venv module will do.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# A mirror of PyTorch's CPU index, for builds that cannot reach it.
ARG TORCH_INDEX_URL
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/venv/bin:$PATH
WORKDIR /source

# The libraries come first, so that a change to the code does not fetch them again.
COPY pyproject.toml scripts/install-cpu-torch ./
RUN python3 -m venv /opt/venv \
    && sh install-cpu-torch python \
    && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
    && pip install --quiet --requirement requirements.txt \
    && cd /opt/venv/lib/python*/site-packages \
    && rm -rf torch/include torch/test \
    && find networkx scipy sklearn sympy -type d -name tests -prune -exec rm -rf {} + \
    && find torch/bin -type f ! -name torch_shm_manager -delete

COPY . .
RUN pip install --quiet --no-deps .

FROM ${BASE}
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data renalcast \
    && install --directory --owner renalcast --group renalcast --mode 700 /data
COPY --from=build /opt/venv /opt/venv
# Without RENALCAST_DATABASE_URL, the record is a SQLite file under /data.
ENV PATH=/opt/venv/bin:$PATH XDG_DATA_HOME=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
CMD ["renalcast", "serve", "--host", "0.0.0.0"]
