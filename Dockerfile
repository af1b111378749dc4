# Any image with Python 3.11 or later will do.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
# Add `cuda` to score on a GPU.
ARG EXTRAS=postgres
COPY . /source
RUN python3 -m venv /opt/clearsum && /opt/clearsum/bin/pip install --no-cache-dir "/source[${EXTRAS}]"

FROM ${BASE}
RUN useradd --create-home --uid 10001 clearsum && install -d -o clearsum -m 700 /audit /jobs
COPY --from=build /opt/clearsum /opt/clearsum
COPY exported_models /models
ENV PATH=/opt/clearsum/bin:$PATH CLEARSUM_AUDIT=/audit CLEARSUM_JOBS=/jobs
VOLUME /audit /jobs
USER clearsum
WORKDIR /home/clearsum
EXPOSE 3000
HEALTHCHECK CMD ["python3", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:3000/readyz')"]
ENTRYPOINT ["clearsum"]
# A published port needs this bind, which in turn needs CLEARSUM_KEYS or CLEARSUM_ALLOW_NO_KEYS.
CMD ["serve", "/models", "--host", "0.0.0.0"]
