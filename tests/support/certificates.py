# SPDX-License-Identifier: Apache-2.0
"""Self-signed certificates, and TLS clients that differ in version and identity."""

import ssl
import subprocess
from pathlib import Path

TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
VERSIONS = {"tls1.2": TLS_1_2, "tls1.3": TLS_1_3}

_KEYS = {
    "ecdsa": "ec -pkeyopt ec_paramgen_curve:P-256",
    "rsa": "rsa:2048",
    "rsa4096": "rsa:4096",
}


def self_signed(directory: Path, name: str, key: str = "ecdsa") -> Path:
    """A file with both the key and the certificate."""
    path = directory / f"{name}-{key}.pem"
    options = (
        f"req -x509 -newkey {_KEYS[key]} -nodes -days 30 -keyout - -out -"
        f" -subj /O=Tests/CN={name} -addext subjectAltName=DNS:{name}"
        " -addext basicConstraints=critical,CA:FALSE"
    )
    command = ["openssl", *options.split()]
    path.write_bytes(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return path


def client_context(
    version: ssl.TLSVersion, identity: Path | None = None, ciphers: str = "DEFAULT"
) -> ssl.SSLContext:
    """It accepts any server."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.minimum_version = context.maximum_version = version
    context.post_handshake_auth = True
    context.set_ciphers(ciphers)
    context.set_ecdh_curve("prime256v1")
    if identity:
        context.load_cert_chain(identity)
    return context
