"""gRPC's calls over blocking sockets.

The grpcio package keeps threads and locks that a fork leaves broken, in the child and sometimes in
the parent, and model servers fork. A socket needs neither.
"""

import ipaddress
import os
import re
import socket
import ssl
import struct
import time
from collections.abc import Iterator
from urllib.parse import unquote

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error
from h2.settings import SettingCodes

from tiletune.model import STATUS_NAMES, TiletuneError

# What precedes each message: whether it is compressed, and its length.
_PREFIX = struct.Struct(">BI")
# How much the daemon may send ahead of this process's reading.
_WINDOW_BYTES = 4 * 2**20
_PIECE_BYTES = 2**16
# A call without a deadline still gives up on a host that does not answer.
_CONNECT_SECONDS = 20
# A job reports five times a second, so a daemon that has begun to answer and falls silent is hung.
_SILENCE_SECONDS = 60
_CONFIGURATION = H2Configuration(
    header_encoding="latin-1",
    validate_outbound_headers=False,
    normalize_outbound_headers=False,
    validate_inbound_headers=False,
    normalize_inbound_headers=False,
)


def _seconds_until(deadline: float | None) -> float | None:
    if deadline is None:
        return None
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left


class _Connection:
    """Carries one call at a time."""

    def __init__(self, address: str, tls: ssl.SSLContext | None, deadline: float | None) -> None:
        self.pid = os.getpid()
        timeout = _seconds_until(deadline) or _CONNECT_SECONDS
        if address.startswith("unix:"):
            self.host, self.is_local = "localhost", True
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(timeout)
            self.socket.connect(re.sub("^unix:(//)?", "", address))
        else:
            host, _, port = re.sub("^(dns:(///)?|ipv[46]:)", "", address).rpartition(":")
            if not port.isdecimal() or not host:
                raise TiletuneError(
                    "INVALID_ARGUMENT", f"{address!r} is not HOST:PORT or unix:PATH"
                )
            self.host = host.strip("[]")
            self.socket = socket.create_connection((self.host, int(port)), timeout)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.is_local = ipaddress.ip_address(self.socket.getpeername()[0]).is_loopback
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_hostname=self.host)
        self._h2 = H2Connection(_CONFIGURATION)
        self._h2.initiate_connection()
        self._h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW_BYTES})
        self._h2.increment_flow_control_window(_WINDOW_BYTES)
        # Whether the daemon has begun to answer the latest call.
        self.has_heard = False

    def __del__(self) -> None:
        if hasattr(self, "socket"):
            self.socket.close()

    def _send_what_fits(self, stream: int, rest: memoryview) -> memoryview:
        while rest and (room := self._h2.local_flow_control_window(stream)) > 0:
            size = min(room, self._h2.max_outbound_frame_size)
            self._h2.send_data(stream, bytes(rest[:size]), end_stream=len(rest) <= size)
            rest = rest[size:]
        return rest

    def call(
        self, headers: list[tuple[str, str]], request: bytes, deadline: float | None
    ) -> Iterator[bytes]:
        self.has_heard = False
        stream = self._h2.get_next_available_stream_id()
        self._h2.send_headers(stream, headers)
        unsent = memoryview(_PREFIX.pack(0, len(request)) + request)
        received, fields, has_ended = bytearray(), dict[str, str](), False
        while not has_ended:
            unsent = self._send_what_fits(stream, unsent)
            silence = _SILENCE_SECONDS if self.has_heard else None
            self.socket.settimeout(_seconds_until(deadline) or silence)
            if outgoing := self._h2.data_to_send():
                self.socket.sendall(outgoing)
            if not (piece := self.socket.recv(_PIECE_BYTES)):
                raise ConnectionError("the connection was closed")
            for event in self._h2.receive_data(piece):
                if getattr(event, "stream_id", None) != stream:
                    continue
                if isinstance(event, events.DataReceived):
                    received += event.data
                    self._h2.acknowledge_received_data(event.flow_controlled_length, stream)
                elif isinstance(event, events.ResponseReceived | events.TrailersReceived):
                    self.has_heard = True
                    fields.update(event.headers)
                has_ended |= isinstance(event, events.StreamEnded | events.StreamReset)
            while len(received) >= _PREFIX.size and len(received) >= (
                end := _PREFIX.size + _PREFIX.unpack_from(received)[1]
            ):
                yield bytes(received[_PREFIX.size : end])
                del received[:end]
        if not fields.get("grpc-status", "").isdecimal():
            raise ConnectionError("the call ended without a status")
        if code := int(fields["grpc-status"]):
            name = STATUS_NAMES[code] if code < len(STATUS_NAMES) else "UNKNOWN"
            raise TiletuneError(name, unquote(fields.get("grpc-message", "")))


class Channel:
    """The connections to one address. Any threads and forked processes may share a channel."""

    def __init__(self, address: str, tls: ssl.SSLContext | None = None, token: str = "") -> None:
        self._address, self._tls, self._token = address, tls, token
        self._idle: list[_Connection] = []

    def close(self) -> None:
        self._idle.clear()

    def _take_idle(self) -> _Connection | None:
        try:
            while (connection := self._idle.pop()).pid != os.getpid():
                continue
        except IndexError:
            return None
        return connection

    def _call_on(
        self, connection: _Connection, path: str, request: bytes, deadline: float | None
    ) -> Iterator[bytes]:
        headers = [(":method", "POST"), (":scheme", "https" if self._tls else "http")]
        headers += [(":path", path), (":authority", connection.host), ("te", "trailers")]
        headers.append(("content-type", "application/grpc"))
        withholds_token = self._token and not (self._tls or connection.is_local)
        if self._token and not withholds_token:
            headers.append(("authorization", f"Bearer {self._token}"))
        try:
            yield from connection.call(headers, request, deadline)
        except TiletuneError as error:
            if error.code == "UNAUTHENTICATED" and withholds_token:
                reason = f"{self._address} is beyond loopback and has no TLS (tls_ca)"
                raise TiletuneError(error.code, f"the token was not sent, since {reason}") from None
            raise
        self._idle.append(connection)

    def call(self, path: str, request: bytes, timeout: float | None) -> Iterator[bytes]:
        """Yields each response. On the wire, a unary call is a stream of one."""
        # A socket refuses a timeout such as infinity.
        deadline = None if timeout is None else time.monotonic() + min(timeout, 1e8)
        try:
            if idle := self._take_idle():
                try:
                    yield from self._call_on(idle, path, request, deadline)
                    return
                except (OSError, H2Error) as error:
                    # The daemon may have restarted since the connection was last used.
                    if idle.has_heard or isinstance(error, TimeoutError):
                        raise
            fresh = _Connection(self._address, self._tls, deadline)
            yield from self._call_on(fresh, path, request, deadline)
        except TimeoutError:
            message = f"tiletuned at {self._address} did not answer in time"
            raise TiletuneError("DEADLINE_EXCEEDED", message) from None
        except (OSError, H2Error) as error:
            message = f"cannot reach tiletuned at {self._address} ({error})"
            raise TiletuneError("UNAVAILABLE", message) from None
