"""Calls TunerService with messages in their JSON form."""

import inspect
import os
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from tiletune.access import Access as Access
from tiletune.model import Json, TiletuneError

_POOL = descriptor_pool.DescriptorPool()
_DESCRIPTORS = resources.files("tiletune").joinpath("api.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_DESCRIPTORS).file:
    _POOL.Add(_file)
_SERVICE = _POOL.FindServiceByName("tiletune.v1.TunerService")

# Protobuf 5 renamed the option that prints false and zero.
_PRINT_ALL = next(
    name
    for name in ("always_print_fields_with_no_presence", "including_default_value_fields")
    if name in inspect.signature(json_format.MessageToDict).parameters
)


def _read(given: str | os.PathLike[str] | None, variable: str) -> bytes | None:
    path = given or os.environ.get(variable)
    return Path(path).read_bytes() if path else None


class Transport:
    def __init__(self, address: str, access: Access | None) -> None:
        """Without `access`, the environment's TLS and token are not used either."""
        # The short backoff lets a client find a restarted daemon quickly.
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 500)]
        ca, certificate, key, token = (
            None if access is None else _read(getattr(access, name), f"TILETUNE_{name.upper()}")
            for name in ("tls_ca", "tls_cert", "tls_key", "token_file")
        )
        if (certificate is None) != (key is None):
            raise TiletuneError("INVALID_ARGUMENT", "tls_cert and tls_key need each other")
        self._metadata = (
            [("authorization", f"Bearer {token.decode('utf-8-sig').strip()}")] if token else []
        )
        if ca is None and certificate is None:
            self._channel = grpc.insecure_channel(address, options)
        else:
            credentials = grpc.ssl_channel_credentials(ca, key, certificate)
            self._channel = grpc.secure_channel(address, credentials, options)

    def close(self) -> None:
        self._channel.close()

    def call(self, name: str, request: Json, timeout: float | None) -> Iterator[Json]:
        """Yields each response. On the wire, a unary call is a stream of one."""
        method = _SERVICE.methods_by_name[name]
        message = message_factory.GetMessageClass(method.input_type)()
        try:
            json_format.ParseDict(request, message)
        except json_format.ParseError as error:
            raise TiletuneError("INVALID_ARGUMENT", str(error)) from None
        invoke = self._channel.unary_stream(
            f"/{_SERVICE.full_name}/{name}",
            response_deserializer=message_factory.GetMessageClass(method.output_type).FromString,
        )
        try:
            for response in invoke(
                message.SerializeToString(), timeout=timeout, metadata=self._metadata
            ):
                yield json_format.MessageToDict(
                    response, preserving_proto_field_name=True, **{_PRINT_ALL: True}
                )
        except grpc.RpcError as error:
            raise TiletuneError(error.code().name, error.details()) from None
