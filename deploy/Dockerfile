# From the repository's root: docker build -f deploy/Dockerfile -t yunikorn-history .
FROM python:3.13-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /src
COPY . .
ENV UV_PROJECT_ENVIRONMENT=/opt/yk-history UV_COMPILE_BYTECODE=1
RUN uv sync --locked --no-dev --no-editable --extra lake

FROM python:3.13-slim
RUN useradd --uid 10001 --user-group --create-home history
COPY --from=build /opt/yk-history /opt/yk-history
ENV PATH=/opt/yk-history/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /home/history
EXPOSE 8989
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8989/api/v1/health/liveness')"]
ENTRYPOINT ["yk-history"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8989"]
