"""A real kube-apiserver and its etcd, on loopback, with no controller and no node."""

import secrets
import socket
import subprocess

import trustme
import yaml

from tests.support.programs import require
from tests.support.waiting import wait_until

HINT = "put conda-forge's kubernetes-server, kubernetes-client and etcd on PATH"


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class ApiServer:
    """Ready once constructed, and stopped after the test."""

    def __init__(self, case):
        etcd, server, self._kubectl = (require(name, HINT) for name in ("etcd", "kube-apiserver", "kubectl"))
        self._case, self.folder = case, case.folder()
        store, peer, self._port = free_ports(3)
        self._write_credentials()
        self._start(
            etcd,
            "--data-dir=etcd",
            f"--listen-client-urls=http://127.0.0.1:{store}",
            f"--advertise-client-urls=http://127.0.0.1:{store}",
            f"--listen-peer-urls=http://127.0.0.1:{peer}",
            f"--initial-advertise-peer-urls=http://127.0.0.1:{peer}",
            f"--initial-cluster=default=http://127.0.0.1:{peer}",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        )
        self._start(
            server,
            f"--etcd-servers=http://127.0.0.1:{store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self._port}",
            "--tls-cert-file=server.pem",
            "--tls-private-key-file=server.pem",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://queen.test",
            "--service-account-key-file=server.pem",
            "--service-account-signing-key-file=server.pem",
            "--service-cluster-ip-range=10.96.0.0/24",
        )
        wait_until(
            lambda: self.kubectl("get", "--raw=/readyz").returncode == 0,
            lambda: f"the API server; its log ends:\n{(self.folder / 'log').read_text()[-3000:]}",
            timeout=90,
        )

    def kubectl(self, *words, given=None):
        return subprocess.run(
            [self._kubectl, "--kubeconfig=kubeconfig", "--cache-dir=cache", *words],
            cwd=self.folder,
            input=given and yaml.safe_dump(given),
            capture_output=True,
            text=True,
            timeout=60,
        )

    def _write_credentials(self):
        authority, token = trustme.CA(), secrets.token_hex(16)
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        certificate = authority.issue_cert("127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        (self.folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
        cluster = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority": "ca.pem"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").write_text(yaml.safe_dump(config))

    def _start(self, *command):
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._case.addCleanup(process.wait)
        self._case.addCleanup(process.kill)
