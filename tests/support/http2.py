# SPDX-License-Identifier: Apache-2.0
"""Just enough HTTP/2 to make one request at a time, and then say nothing more."""

import struct

from support.setups import Server

_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _GOAWAY = 0, 1, 3, 4, 7
_END_STREAM, _END_HEADERS = 1, 4
_CANCEL = 8


def _literal(name: bytes, value: str) -> bytes:
    return name + bytes([len(value)]) + value.encode()


class Http2Client:
    def __init__(self, server: Server) -> None:
        self._client = server.connect(alpn="h2")
        self._tls = server.tls
        self._stream = 0
        self._client.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + self._frame(_SETTINGS))

    def close(self) -> None:
        self._client.close()

    def ask(self, path: str) -> None:
        self._stream += 2 if self._stream else 1
        # From HPACK's static table: GET, the scheme, and then the names :path,
        # :authority and user-agent.
        block = bytes([0x82, 0x87 if self._tls else 0x86]) + _literal(b"\x04", path)
        block += _literal(b"\x01", "localhost") + _literal(b"\x0f\x2b", "Chrome/120")
        self._client.send(self._frame(_HEADERS, _END_STREAM | _END_HEADERS, block))

    def cancel(self) -> None:
        self._client.send(self._frame(_RST_STREAM, 0, struct.pack("!I", _CANCEL)))

    def get(self, path: str) -> bytes:
        self.ask(path)
        body = b""
        while True:
            size_and_kind, flags, _ = struct.unpack("!IBI", self._client.read(9))
            size, kind = divmod(size_and_kind, 256)
            payload = self._client.read(size)
            assert kind != _GOAWAY
            if kind == _DATA:
                body += payload
                if flags & _END_STREAM:
                    return body

    def _frame(self, kind: int, flags: int = 0, payload: bytes = b"") -> bytes:
        head = struct.pack("!IBI", len(payload) << 8 | kind, flags, self._stream)
        return head + payload
