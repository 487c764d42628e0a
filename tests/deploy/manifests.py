"""What deploy/kubernetes says, for tests that act it out."""

import json
import re
import tomllib
import urllib.error
import urllib.request

import yaml

from tests.support.programs import ROOT

FOLDER = ROOT / "deploy" / "kubernetes"


def manifest(name):
    return yaml.safe_load((FOLDER / name).read_text())


def pod_spec():
    return manifest("deployment.yaml")["spec"]["template"]["spec"]


def instructions(name):
    """The arguments of each such instruction in the Dockerfile."""
    lines = (line.partition(" ") for line in (FOLDER / "Dockerfile").read_text().splitlines())
    return [arguments for instruction, _, arguments in lines if instruction == name]


def image_command():
    return [word for name in ("ENTRYPOINT", "CMD") for word in json.loads(*instructions(name))]


def shipped_config():
    return tomllib.loads((FOLDER / "queen.toml").read_text())


def local_config(broker):
    """The shipped configuration, with its two addresses on loopback."""
    config = shipped_config()
    config["connections"]["queen"]["urls"] = [broker.url]
    config["http"]["listen"] = "127.0.0.1:0"
    return config


def get(master, path, token=None):
    """The status and the text of a page of a master with `local_config`."""
    master.until_logged("http_listening")
    [url] = re.findall(r"are on (http://[\d.:]+)", master.log())
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    request = urllib.request.Request(url + path, headers=headers)
    try:
        answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, answer.read().decode()
