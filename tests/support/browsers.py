# SPDX-License-Identifier: Apache-2.0
"""Real browsers, each on one page and with a new profile.

None is under WebDriver, whose settings stop a browser from opening connections
ahead of need. So the page has to drive itself.
"""

import base64
import contextlib
import hashlib
import json
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from support import chromium
from support.client import CHROME
from support.process import ProcessGroup, find_program

BROWSERS = ("chromium", "firefox", "webkit")

# These cost a quarter of Chromium's CPU time, and play no part in its connections.
_CHROMIUM_EXTRAS = (
    "AutofillServerCommunication,BackForwardCache,InitialWebUI,MediaRouter,"
    "RenderDocument,SpareRendererForSitePerProcess,Translate,"
    "WebUIOmniboxAimPopup,WebUIOmniboxPopup"
)

_FIREFOX_PREFERENCES = {
    # It resolves no name, so its own services are out of reach.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.manage-offline-status": False,
    "app.normandy.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    # Nothing stands in front of the page, or loads behind it.
    "browser.aboutwelcome.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.preonboarding.enabled": False,
    "browser.startup.homepage_override.mstone": "ignore",
    "termsofuse.bypassNotification": True,
}


@contextlib.contextmanager
def browse(
    name: str,
    url: str,
    certificate: Path | None,
    other_origins: Sequence[str] = (),
    prefix: Sequence[str] = (),
) -> Iterator[ProcessGroup]:
    """Open url, and trust certificate there and at other_origins."""
    with tempfile.TemporaryDirectory(prefix="aka-", ignore_cleanup_errors=True) as home:
        profile = Path(home, "profile")
        profile.mkdir()
        prepare = {"chromium": _chromium, "firefox": _firefox, "webkit": _webkit}[name]
        command = prepare([url, *other_origins], profile, certificate)
        private = ["env", f"HOME={home}", f"TMPDIR={home}"]
        with ProcessGroup([*prefix, *private, *command], Path(home, "log")) as group:
            yield group


def _chromium(urls: Sequence[str], profile: Path, trusted: Path | None) -> list[str]:
    hosts = dict.fromkeys(f"EXCLUDE {urlsplit(url).hostname}" for url in urls)
    options = [
        f"--host-resolver-rules=MAP * ~NOTFOUND, {', '.join(hosts)}",
        f"--disable-features={_CHROMIUM_EXTRAS}",
        "--disable-extensions",
        "--window-size=500,400",
        # Without a debugger to wait for, it quits once the page has loaded.
        "--remote-debugging-port=0",
        f"--user-agent={CHROME['User-Agent']}",
    ]
    if trusted:
        # With --ignore-certificate-errors it would cache nothing.
        options.append(f"--ignore-certificate-errors-spki-list={_key_digest(trusted)}")
    return chromium.command(urls[0], profile, *options)


def _key_digest(certificate: Path) -> str:
    key = subprocess.check_output(
        ["openssl", "x509", "-pubkey", "-noout", "-in", certificate], text=True
    )
    digest = hashlib.sha256(base64.b64decode(key.split("-----")[2])).digest()
    return base64.b64encode(digest).decode()


def _firefox(urls: Sequence[str], profile: Path, trusted: Path | None) -> list[str]:
    (profile / "user.js").write_text(
        "".join(
            f'user_pref("{name}", {json.dumps(value)});\n'
            for name, value in _FIREFOX_PREFERENCES.items()
        )
    )
    if trusted:
        (profile / "cert_override.txt").write_text(_exceptions(urls, trusted))
    options = ["--headless", "--no-remote", "--window-size=500,400"]
    return [find_program("firefox-esr"), *options, "--profile", str(profile), urls[0]]


def _exceptions(urls: Sequence[str], certificate: Path) -> str:
    """As Firefox stores those that its user has made."""
    sha256 = "OID.2.16.840.1.101.3.4.2.1"
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate.read_text())).digest()
    return "".join(
        f"{url.hostname}:{url.port or 443}:\t{sha256}\t{digest.hex(':').upper()}\t\n"
        for url in map(urlsplit, urls)
    )


def _webkit(urls: Sequence[str], profile: Path, trusted: Path | None) -> list[str]:
    script = Path(__file__).with_name("webkit.py")
    return [
        "NO_AT_BRIDGE=1",
        *(find_program("xvfb-run"), "--auto-servernum"),
        *(sys.executable, "-I", str(script), str(profile), str(trusted or ""), *urls),
    ]
