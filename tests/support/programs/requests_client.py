# SPDX-License-Identifier: Apache-2.0
"""Python requests, as support/real_clients.py describes."""

import sys
import time

import requests


def main(certificate: str, agent: str, method: str, url: str, *pauses: str) -> None:
    body = "form" if method == "POST" else None
    with requests.Session() as session:
        session.trust_env = False
        session.headers["User-Agent"] = agent
        for pause_ms in pauses:
            time.sleep(int(pause_ms) / 1000)
            response = session.request(method, url, data=body, verify=certificate)
            print(response.status_code)


if __name__ == "__main__":
    main(*sys.argv[1:])
