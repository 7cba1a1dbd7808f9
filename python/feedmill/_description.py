"""Federated Compute's `DictionaryDescription`, as a class of the optional `protobuf` package."""

import functools
import importlib
from typing import Any

FULL_NAME = "fcp.dictionary.DictionaryDescription"


def _field(name: str, number: int, kind: str, **more: object) -> dict[str, object]:
    """A field of a scalar type, or of a message that is nested in the description."""
    of_message = {"type": "TYPE_MESSAGE", "type_name": f".{FULL_NAME}.{kind}"}
    typed = {"type": f"TYPE_{kind.upper()}"} if kind.islower() else of_message
    return {"name": name, "number": number, "label": "LABEL_OPTIONAL", **typed, **more}


_SPECIAL_IDS = {
    "name": "SpecialIds",
    "field": [
        _field(name, number, "int32", default_value="-1")
        for number, name in enumerate(["unk", "bos", "eos"], start=1)
    ],
}
_VOCABULARY = {
    "name": "Vocabulary",
    "nested_type": [
        {"name": "TokenIndex", "field": [_field("token", 1, "string", label="LABEL_REPEATED")]}
    ],
    "oneof_decl": [{"name": "vocabulary"}],
    "field": [_field("index", 2, "Vocabulary.TokenIndex", oneof_index=0)],
    "reserved_range": [{"start": 1, "end": 2}],
}
_BLOCKLIST = {
    "name": "OutputBlocklistIds",
    "field": [_field("id", 1, "int32", label="LABEL_REPEATED", options={"packed": True})],
}
_DESCRIPTION = {
    "name": "DictionaryDescription",
    "nested_type": [_SPECIAL_IDS, _VOCABULARY, _BLOCKLIST],
    "field": [
        _field("special_ids", 1, "SpecialIds"),
        _field("vocabulary", 2, "Vocabulary"),
        _field("output_blocklist_ids", 3, "OutputBlocklistIds"),
    ],
    "reserved_range": [{"start": 4, "end": 5}],
}


@functools.cache
def message_class() -> Any:
    """The class, in a pool of its own, so that Federated Compute's can be imported beside it."""
    try:
        descriptors, pools, factory = (
            importlib.import_module(f"google.protobuf.{name}")
            for name in ("descriptor_pb2", "descriptor_pool", "message_factory")
        )
    except ImportError as error:
        raise ImportError(
            "a `DictionaryDescription` needs `pip install 'feedmill[protobuf]'`; "
            "`dictionary_description_proto` gives its bytes without that"
        ) from error
    file = descriptors.FileDescriptorProto(
        name="fcp/dictionary/dictionary.proto",
        package="fcp.dictionary",
        message_type=[_DESCRIPTION],
    )
    pool = pools.DescriptorPool()
    pool.Add(file)
    return factory.GetMessageClass(pool.FindMessageTypeByName(FULL_NAME))


def is_message(value: object) -> bool:
    """Whether `value` is a description, of this class or of another made from the same schema."""
    name = getattr(getattr(type(value), "DESCRIPTOR", None), "full_name", None)
    return name == FULL_NAME
