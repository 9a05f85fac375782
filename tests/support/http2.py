# SPDX-License-Identifier: Apache-2.0
"""An HTTP/2 client that controls every frame, and checks nothing that it sends."""

import contextlib
import struct
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import IO, Any

import hpack

from support import gateway
from support.client import Client
from support.process import find_program
from support.setups import Server

PROTOCOLS = "Protocols h2 http/1.1\n"
BROWSER = {"sec-fetch-mode": "cors"}
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
END_STREAM = ACK = 1
END_HEADERS, PADDED, HAS_PRIORITY = 4, 8, 32
FRAME_BYTES = 16384
WINDOW_MAX = 2**31 - 1

_DEFAULT_WINDOW = 65535
_INITIAL_WINDOW_SIZE = 4

Fields = Sequence[tuple[str, str]]

Frame = IntEnum(
    "Frame",
    "DATA HEADERS PRIORITY RST_STREAM SETTINGS PUSH_PROMISE PING GOAWAY"
    " WINDOW_UPDATE CONTINUATION",
    start=0,
)


class Error(IntEnum):
    NONE = 0
    PROTOCOL = 1
    INTERNAL = 2
    REFUSED_STREAM = 7
    CANCEL = 8
    ENHANCE_YOUR_CALM = 11
    HTTP_1_1_REQUIRED = 13


@dataclass
class Stream:
    id: int
    #: How much more we may send.
    window: int
    interim: list[int] = field(default_factory=list)
    status: int | None = None
    headers: list[tuple[str, str]] = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    trailers: list[tuple[str, str]] = field(default_factory=list)
    is_whole: bool = False
    reset: int | None = None

    @property
    def is_over(self) -> bool:
        return self.is_whole or self.reset is not None


def frame(kind: int, flags: int = 0, stream: int = 0, payload: bytes = b"") -> bytes:
    return struct.pack("!IBI", len(payload) << 8 | kind, flags, stream) + payload


def request_fields(
    path: str, method: str = "GET", headers: Mapping[str, str] | Fields = ()
) -> list[tuple[str, str]]:
    pseudo = {":method": method, ":scheme": "https", ":authority": "localhost"}
    pairs = headers.items() if isinstance(headers, Mapping) else headers
    return [*pseudo.items(), (":path", path), *pairs]


def start(serve: Callable[..., Server], **options: Any) -> Server:
    """A PHP site behind the gateway, with HTTP/2. The options are Server's."""
    options["config"] = PROTOCOLS + options.get("config", "")
    return gateway.start(serve, gateway.TLS, **options)


def curl(
    server: Server, path: str, *options: Any, stdin: IO[bytes] | None = None
) -> subprocess.CompletedProcess[bytes]:
    command = [find_program("curl"), "-sS", "--cacert", str(server.certificate)]
    command += [*options, server.url(path, tls=True)]
    return subprocess.run(
        command, stdin=stdin, stdout=subprocess.PIPE, timeout=60, check=False
    )


class Http2Client:
    """`window` is what each stream may send us until grant() gives it more.

    `connection_window` is what all may send, beyond the 64 kB that is a given.
    `preamble` goes before the TLS handshake. Other options are Client's.
    """

    def __init__(
        self,
        server: Server,
        *,
        window: int = WINDOW_MAX,
        connection_window: int = WINDOW_MAX - _DEFAULT_WINDOW,
        preamble: bytes = b"",
        **options: Any,
    ) -> None:
        self.client: Client = server.connect(alpn="h2", **options)
        self.streams: dict[int, Stream] = {}
        #: The last stream and the error code of each GOAWAY.
        self.goaways: list[tuple[int, int]] = []
        #: The stream of each DATA frame, in the order of their arrival.
        self.data_order: list[int] = []
        self.answers_pings = True
        self._scheme = "https" if server.tls else "http"
        self._encoder, self._decoder = hpack.Encoder(), hpack.Decoder(2**20)
        self._window = self._initial_window = _DEFAULT_WINDOW
        self._pongs = 0
        self.client.socket.sendall(preamble)
        self.client.handshake()
        assert not server.tls or self.client.tls.selected_alpn_protocol() == "h2"
        self.send(PREFACE)
        self.set_window(window)
        if connection_window:
            self.grant(None, connection_window)

    def close(self) -> None:
        self.client.close()

    def send(self, frames: bytes) -> None:
        self.client.send(frames)

    def new_stream(self) -> Stream:
        stream = Stream(2 * len(self.streams) + 1, self._initial_window)
        self.streams[stream.id] = stream
        return stream

    def headers(
        self, stream: Stream, fields: Fields, *, end: bool = True, weight: int = 0
    ) -> bytes:
        """The frames of one block of fields, which the caller must send."""
        block = self._encoder.encode(fields, huffman=False)
        kind, flags, frames = Frame.HEADERS, END_STREAM if end else 0, b""
        if weight:
            block, flags = (
                struct.pack("!IB", 0, weight - 1) + block,
                flags | HAS_PRIORITY,
            )
        while len(block) > FRAME_BYTES:
            frames += frame(kind, flags, stream.id, block[:FRAME_BYTES])
            kind, flags, block = Frame.CONTINUATION, 0, block[FRAME_BYTES:]
        return frames + frame(kind, flags | END_HEADERS, stream.id, block)

    def open(self, fields: Fields, *, end: bool = True, weight: int = 0) -> Stream:
        stream = self.new_stream()
        self.send(self.headers(stream, fields, end=end, weight=weight))
        return stream

    def ask(
        self, path: str, headers: Mapping[str, str] | Fields = (), weight: int = 0
    ) -> Stream:
        fields = request_fields(path, "GET", headers)
        fields[1] = ":scheme", self._scheme
        return self.open(fields, weight=weight)

    def post(self, path: str, body: bytes) -> Stream:
        length = {"content-length": str(len(body))}
        stream = self.open(request_fields(path, "POST", length), end=False)
        self.write(stream, body)
        return stream

    def write(self, stream: Stream, body: bytes, *, end: bool = True) -> None:
        """Send DATA as the server's windows allow, unless it ends the stream."""
        while body and not stream.is_over:
            self.until(lambda: min(stream.window, self._window) > 0 or stream.is_over)
            size = min(len(body), FRAME_BYTES, stream.window, self._window)
            stream.window -= size
            self._window -= size
            flags = END_STREAM if end and size == len(body) else 0
            self.send(frame(Frame.DATA, flags, stream.id, body[:size]))
            body = body[size:]
            end = end and not flags
        if end and not stream.is_over:
            self.send(frame(Frame.DATA, END_STREAM, stream.id))

    def set_window(self, size: int) -> None:
        """For all streams at once."""
        settings = struct.pack("!HI", _INITIAL_WINDOW_SIZE, size)
        self.send(frame(Frame.SETTINGS, payload=settings))

    def grant(self, stream: Stream | None, size: int) -> None:
        payload = struct.pack("!I", size)
        self.send(frame(Frame.WINDOW_UPDATE, 0, stream.id if stream else 0, payload))

    def cancel(self, stream: Stream | None = None) -> None:
        """By default, the latest."""
        stream_id = stream.id if stream else max(self.streams)
        self.send(
            frame(Frame.RST_STREAM, 0, stream_id, struct.pack("!I", Error.CANCEL))
        )

    def finish(self, stream: Stream) -> Stream:
        self.until(lambda: stream.is_over)
        return stream

    def bodies(self, streams: Iterable[Stream]) -> list[bytes]:
        """Of responses that must be whole and successful."""
        finished = [self.finish(stream) for stream in streams]
        assert {(each.status, each.is_whole) for each in finished} == {(200, True)}
        return [bytes(each.body) for each in finished]

    def get(self, path: str) -> bytes:
        return self.bodies([self.ask(path, {"user-agent": "Chrome/120"})])[0]

    def ping(self) -> None:
        """Return once the server has read all that was sent before."""
        pongs = self._pongs
        self.send(frame(Frame.PING, payload=bytes(8)))
        self.until(lambda: self._pongs > pongs)

    def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._take(*self._read_frame())

    def read_to_end(self) -> None:
        with contextlib.suppress(ConnectionError):
            self.until(lambda: False)

    def _read_frame(self) -> tuple[int, int, int, bytes]:
        size_and_kind, flags, stream_id = struct.unpack("!IBI", self.client.read(9))
        size, kind = divmod(size_and_kind, 256)
        return kind, flags, stream_id, self.client.read(size)

    def _take(self, kind: int, flags: int, stream_id: int, payload: bytes) -> None:
        if stream_id:
            self._take_for(self.streams[stream_id], kind, flags, payload)
        elif kind == Frame.WINDOW_UPDATE:
            self._window += int.from_bytes(payload, "big")
        elif kind == Frame.GOAWAY:
            self.goaways.append(struct.unpack("!II", payload[:8]))
        elif kind == Frame.PING and flags & ACK:
            self._pongs += 1
        elif kind == Frame.PING and self.answers_pings:
            self._reply(frame(Frame.PING, ACK, 0, payload))
        elif kind == Frame.SETTINGS and not flags & ACK:
            settings = dict(struct.iter_unpack("!HI", payload))
            window = settings.get(_INITIAL_WINDOW_SIZE, self._initial_window)
            for stream in self.streams.values():
                stream.window += window - self._initial_window
            self._initial_window = window
            self._reply(frame(Frame.SETTINGS, ACK))

    def _reply(self, frames: bytes) -> None:
        """A server that has closed may still have said something unread."""
        with contextlib.suppress(OSError):
            self.send(frames)

    def _take_for(self, stream: Stream, kind: int, flags: int, payload: bytes) -> None:
        if kind == Frame.WINDOW_UPDATE:
            stream.window += int.from_bytes(payload, "big")
        elif kind == Frame.RST_STREAM:
            stream.reset = int.from_bytes(payload, "big")
        elif kind == Frame.DATA:
            stream.body += payload
            self.data_order.append(stream.id)
        elif kind == Frame.HEADERS:
            more_flags = flags
            while not more_flags & END_HEADERS:
                _, more_flags, _, more = self._read_frame()
                payload += more
            fields = self._decoder.decode(payload, raw=True)
            self._take_fields(stream, [(n.decode(), v.decode()) for n, v in fields])
        if kind in (Frame.DATA, Frame.HEADERS) and flags & END_STREAM:
            stream.is_whole = True

    @staticmethod
    def _take_fields(stream: Stream, fields: Fields) -> None:
        if stream.status:
            stream.trailers = list(fields)
        elif (status := int(fields[0][1])) < 200:
            stream.interim.append(status)
        else:
            stream.status, stream.headers = status, list(fields[1:])
