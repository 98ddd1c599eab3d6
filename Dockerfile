FROM node:24-slim AS node

FROM python:3.11-slim AS build
# Building the package builds the console, which needs Node.
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules /usr/local/lib/node_modules
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm
ENV DEPUTIZE_BUILD_CONSOLE=require
WORKDIR /src
RUN pip install --no-cache-dir uv && uv venv /opt/deputize
COPY . .
RUN uv pip install --python /opt/deputize --no-cache --compile-bytecode --constraint requirements.lock ".[azure,bedrock,tracing]"

FROM python:3.11-slim
RUN useradd --system --uid 10001 --create-home --home-dir /data deputize \
    && install -d -o deputize -m 700 /data-stdio
COPY --from=build /opt/deputize /opt/deputize
ENV PATH=/opt/deputize/bin:$PATH DEPUTIZE_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data /data-stdio
EXPOSE 8700
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8700/readyz', timeout=4)"]
ENTRYPOINT ["deputize"]
CMD ["serve", "--host", "0.0.0.0"]
