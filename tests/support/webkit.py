# SPDX-License-Identifier: Apache-2.0
"""A WebKitGTK window on one page: webkit.py PROFILE CERTIFICATE URL [ORIGIN...].

CERTIFICATE is empty for plain HTTP.
WebKit's own MiniBrowser can neither be given a profile nor trust one certificate.
"""

import importlib
import sys
from typing import Any
from urllib.parse import urlsplit


def _library(name: str, version: str) -> Any:
    importlib.import_module("gi").require_version(name, version)
    return importlib.import_module(f"gi.repository.{name}")


def main(profile: str, certificate: str, *urls: str) -> None:
    gio, gtk = _library("Gio", "2.0"), _library("Gtk", "3.0")
    webkit = _library("WebKit2", "4.1")
    storage = webkit.WebsiteDataManager(
        base_data_directory=profile, base_cache_directory=profile
    )
    storage.set_network_proxy_settings(webkit.NetworkProxyMode.NO_PROXY, None)
    context = webkit.WebContext(website_data_manager=storage)
    for url in urls if certificate else ():
        context.allow_tls_certificate_for_host(
            gio.TlsCertificate.new_from_file(certificate), urlsplit(url).hostname
        )
    view = webkit.WebView(web_context=context)
    # Without a GPU, OpenGL is emulated at great cost.
    view.get_settings().set_hardware_acceleration_policy(
        webkit.HardwareAccelerationPolicy.NEVER
    )
    window = gtk.Window(default_width=500, default_height=400, child=view)
    window.show_all()
    view.load_uri(urls[0])
    gtk.main()


if __name__ == "__main__":
    main(*sys.argv[1:])
