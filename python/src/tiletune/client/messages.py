"""Turns the messages of TunerService from their JSON form into bytes, and back."""

import inspect
from importlib import resources

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from tiletune.model import Json, TiletuneError

_POOL = descriptor_pool.DescriptorPool()
_DESCRIPTORS = resources.files("tiletune").joinpath("api.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_DESCRIPTORS).file:
    _POOL.Add(_file)
SERVICE = "tiletune.v1.TunerService"
# Protobuf 4.22 replaced the factory by a function.
_class_of = (
    getattr(message_factory, "GetMessageClass", None)
    or message_factory.MessageFactory(_POOL).GetPrototype
)
_METHODS = {
    method.name: [_class_of(method.input_type), _class_of(method.output_type)]
    for method in _POOL.FindServiceByName(SERVICE).methods
}

# Protobuf 5 renamed the option that prints false and zero.
_PRINT_ALL = next(
    name
    for name in ("always_print_fields_with_no_presence", "including_default_value_fields")
    if name in inspect.signature(json_format.MessageToDict).parameters
)


def encode_request(method: str, request: Json) -> bytes:
    try:
        return bytes(json_format.ParseDict(request, _METHODS[method][0]()).SerializeToString())
    except json_format.ParseError as error:
        raise TiletuneError("INVALID_ARGUMENT", str(error)) from None


def decode_response(method: str, response: bytes) -> Json:
    message = _METHODS[method][1].FromString(response)
    decoded: Json = json_format.MessageToDict(
        message, preserving_proto_field_name=True, **{_PRINT_ALL: True}
    )
    return decoded
