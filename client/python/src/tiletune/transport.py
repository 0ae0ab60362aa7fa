"""Calls TunerService with messages in their JSON form."""

import inspect
from collections.abc import Iterator
from importlib import resources

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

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


class Transport:
    def __init__(self, address: str) -> None:
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 500)]
        self._channel = grpc.insecure_channel(address, options)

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
            for response in invoke(message.SerializeToString(), timeout=timeout):
                yield json_format.MessageToDict(
                    response, preserving_proto_field_name=True, **{_PRINT_ALL: True}
                )
        except grpc.RpcError as error:
            raise TiletuneError(error.code().name, error.details()) from None
