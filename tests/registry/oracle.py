"""Confluent's own serializers, for the end-to-end tests. Usage: oracle.py REGISTRY_URL

Each line of stdin is a request, and is answered by a line of stdout. tests/src/registry/oracle.rs is the caller.

Protobuf data is its canonical JSON, with the file's field names. An Avro value that JSON lacks is tagged, as in
{"$decimal": "0.33"}, so that nothing here repeats the mapping that is under test.
"""

import base64
import datetime
import decimal
import importlib.resources
import io
import json
import sys
import tempfile
import traceback
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import confluent_kafka.schema_registry as confluent
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc

REGISTRY = SchemaRegistryClient({"url": sys.argv[1]})
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
MAIN_FILE = "main.proto"

# The type, how to read it from text, and how to write it. A datetime is also a date, so it comes first.
TAGS: dict[str, tuple[type, Callable[[str], Any], Callable[[Any], str]]] = {
    "$bytes": (bytes, base64.b64decode, lambda value: base64.b64encode(value).decode()),
    "$decimal": (decimal.Decimal, decimal.Decimal, str),
    "$datetime": (datetime.datetime, datetime.datetime.fromisoformat, datetime.datetime.isoformat),
    "$date": (datetime.date, datetime.date.fromisoformat, datetime.date.isoformat),
    "$time": (datetime.time, datetime.time.fromisoformat, datetime.time.isoformat),
    "$uuid": (uuid.UUID, uuid.UUID, str),
}


def untag(members: dict[str, Any]) -> Any:
    tag = next(iter(members), "")
    return TAGS[tag][1](members[tag]) if tag in TAGS else members


def tagged(value: Any) -> dict[str, str]:
    return next({tag: write(value)} for tag, (kind, _, write) in TAGS.items() if isinstance(value, kind))


def write_sources(folder: Path, name: str, schema: Any) -> None:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(schema.schema_str)
    for reference in schema.references or []:
        write_sources(folder, reference.name, REGISTRY.get_version(reference.subject, reference.version, True).schema)


def compile_proto(schema: Any) -> Any:
    """Gives the descriptor of a schema that is text."""
    well_known = importlib.resources.files("grpc_tools") / "_proto"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_sources(folder, MAIN_FILE, schema)
        flags = [f"-I{folder}", f"-I{well_known}", "--include_imports", f"-o{folder}/set"]
        if protoc.main(["protoc", *flags, MAIN_FILE]) != 0:
            raise ValueError(f"protoc refuses this schema:\n{schema.schema_str}")
        files = descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return pool.FindFileByName(MAIN_FILE)


def serializer(request: dict[str, Any], context: SerializationContext) -> Callable[[Any, SerializationContext], Any]:
    given = request["schema"]
    schema = Schema(given["schema"], given["schemaType"], [SchemaReference(**each) for each in given["references"]])
    as_text = schema.schema_type == "PROTOBUF" and not request["as_descriptor"]
    # Python registers a compiled descriptor. For the text, as Java registers it, its own registration goes to a mock.
    text_id = REGISTRY.register_schema(f"{context.topic}-{context.field.value}", schema) if as_text else None

    def frame(payload: bytes, context: SerializationContext, schema_id: Any) -> bytes:
        schema_id.id = text_id or schema_id.id
        if not request["in_headers"]:
            return confluent.prefix_schema_id_serializer(payload, context, schema_id)
        # Apicurio has no GUIDs, so the tests' proxy knows a schema by one that ends with its id.
        schema_id.guid = uuid.UUID(f"5b0c7a11-0000-4000-8000-{schema_id.id:012x}")
        return confluent.header_schema_id_serializer(payload, context, schema_id)

    settings = {**BY_TOPIC, "schema.id.serializer": frame}
    if schema.schema_type == "AVRO":
        return AvroSerializer(REGISTRY, schema, conf=settings)
    if schema.schema_type == "JSON":
        return JSONSerializer(schema, REGISTRY, conf=settings)
    file = compile_proto(schema)
    name = request["message"]
    descriptor = file.pool.FindMessageTypeByName(name) if name else file.message_types_by_name.values()[0]
    message = message_factory.GetMessageClass(descriptor)
    client = SchemaRegistryClient.new_client({"url": "mock://"}) if as_text else REGISTRY
    write = ProtobufSerializer(message, client, settings)
    return lambda datum, context: write(None if datum is None else json_format.ParseDict(datum, message()), context)


def serialize(request: dict[str, Any]) -> list[dict[str, Any]]:
    topic, field = request["topic"], MessageField(request["part"])
    write = serializer(request, SerializationContext(topic, field))
    records = []
    for datum in request["data"]:
        headers: list[Any] = []
        records.append({"bytes": write(datum, SerializationContext(topic, field, headers)), "headers": headers})
    return records


def read_protobuf(file: Any, data: bytes, context: SerializationContext) -> Any:
    """The message is found here, as Apicurio cannot give every schema in the form that the deserializer asks for."""
    schema_id = SchemaId("PROTOBUF")
    schema_id.from_bytes(io.BytesIO(data))
    first, *nested = schema_id.message_indexes or []
    descriptor = file.message_types_by_name.values()[first]
    for index in nested:
        # Java counts the messages in the text, and Python also counts the entries that maps are compiled to.
        declared = [each for each in descriptor.nested_types if not each.GetOptions().map_entry]
        descriptor = (declared if index < len(declared) else descriptor.nested_types)[index]
    message = ProtobufDeserializer(message_factory.GetMessageClass(descriptor), BY_TOPIC)(data, context)
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def deserializer(schema_id: int) -> Callable[[bytes, SerializationContext], Any]:
    schema = REGISTRY.get_schema(schema_id)
    if schema.schema_type == "PROTOBUF":
        file = compile_proto(schema)
        return lambda data, context: read_protobuf(file, data, context)
    if schema.schema_type == "JSON":
        return JSONDeserializer(None, schema_registry_client=REGISTRY, conf=BY_TOPIC)
    return AvroDeserializer(REGISTRY, conf=BY_TOPIC)


def deserialize(request: dict[str, Any]) -> list[Any]:
    """Each record's headers are passed on, so a stale one misleads the deserializer as it would any consumer."""
    readers: dict[int, Any] = {}
    data: list[Any] = []
    for record in request["records"]:
        if record["bytes"] is None:
            data.append(None)
            continue
        schema_id = int.from_bytes(record["bytes"][1:5], "big")
        if schema_id not in readers:
            readers[schema_id] = deserializer(schema_id)
        context = SerializationContext("any", MessageField(request["part"]), record["headers"])
        data.append(readers[schema_id](record["bytes"], context))
    return data


def main() -> None:
    for line in sys.stdin:
        try:
            request = json.loads(line, object_hook=untag)
            answer = json.dumps({"ok": (serialize if "data" in request else deserialize)(request)}, default=tagged)
        except Exception:  # noqa: BLE001
            answer = json.dumps({"error": traceback.format_exc()})
        print(answer, flush=True)


if __name__ == "__main__":
    main()
