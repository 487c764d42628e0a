# From the root of the checkout: docker build -f deploy/kubernetes/Dockerfile -t queen-supervisor .
FROM python:3.11-slim AS build
COPY README.md pyproject.toml setup.cfg setup.py /source/
COPY src /source/src
COPY twisted /source/twisted
RUN python -m venv /opt/queen && /opt/queen/bin/pip install --no-cache-dir '/source[worker]'

FROM python:3.11-slim
COPY --from=build /opt/queen /opt/queen
ENV PATH=/opt/queen/bin:$PATH PYTHONUNBUFFERED=1
# Put your application here.
COPY deploy/kubernetes/jobs.py /app/
# A number, so that the kubelet can check runAsNonRoot.
USER 10001:10001
EXPOSE 9100
# No shell and no init: the master takes the signals and reaps orphans itself.
ENTRYPOINT ["queen-supervisor"]
CMD ["--config", "/etc/queen/config/queen.toml"]
