"""The OpenAPI description that a gateway serves. `make reference` writes it from the protos."""

import json
from importlib.metadata import version

from connectrpc.code import Code
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

from tests.docs.protos import ROOT, comments_of, proto_files

PATH = ROOT / "server/muse_server/api/http/openapi.json"
_PACKAGE = ".muse_jobs.v1."
_SCALARS = {
    Field.TYPE_STRING: {"type": "string"},
    Field.TYPE_BOOL: {"type": "boolean"},
    Field.TYPE_DOUBLE: {"type": "number", "format": "double"},
    Field.TYPE_FLOAT: {"type": "number", "format": "float"},
    Field.TYPE_INT32: {"type": "integer", "format": "int32"},
    Field.TYPE_INT64: {"type": "string", "format": "int64"},
}
_WELL_KNOWN = {
    ".google.protobuf.Empty": {"type": "object"},
    ".google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    ".google.protobuf.FieldMask": {"type": "string", "examples": ["title,experienceMonths", "*"]},
}
_ERROR = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "enum": [code.value for code in Code]},
        "message": {"type": "string"},
    },
}
_TIMEOUT = {
    "name": "Connect-Timeout-Ms",
    "in": "header",
    "description": "The call's deadline, in milliseconds.",
    "schema": {"type": "integer", "minimum": 1},
}
_ABOUT = (
    "The gRPC services as unary calls of the Connect protocol, in protobuf's JSON. An answer "
    "leaves out a field that has its default. A request may also spell a field as the protos do."
)


def text():
    tags, paths, schemas = [], {}, {"Error": _ERROR}
    for file in proto_files():
        comments = comments_of(file)
        for number, service in enumerate(file.service):
            tags.append({"name": service.name, "description": comments[6, number]})
            for place, method in enumerate(service.method):
                operation = _operation(service, method, comments[6, number, 2, place])
                paths[f"/{file.package}.{service.name}/{method.name}"] = {"post": operation}
        for number, message in enumerate(file.message_type):
            schemas.update(_schemas(message.name, message, (4, number), comments))
    description = {
        "openapi": "3.1.0",
        "info": {"title": "muse-jobs", "version": version("muse-jobs"), "description": _ABOUT},
        "security": [{}, {"token": []}],
        "tags": tags,
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "parameters": {"Timeout": _TIMEOUT},
            "responses": {"Error": {"description": "The call failed.", **_json_of("Error")}},
            "schemas": schemas,
        },
    }
    return json.dumps(description, indent=1) + "\n"


def _operation(service, method, comment):
    return {
        "operationId": method.name,
        "tags": [service.name],
        "description": comment,
        "parameters": [{"$ref": "#/components/parameters/Timeout"}],
        "requestBody": {"required": True, **_json_of(method.input_type)},
        "responses": {
            "200": {"description": "The answer.", **_json_of(method.output_type)},
            "default": {"$ref": "#/components/responses/Error"},
        },
    }


def _json_of(type_name):
    return {"content": {"application/json": {"schema": _named(type_name)}}}


def _named(type_name):
    reference = {"$ref": f"#/components/schemas/{type_name.removeprefix(_PACKAGE)}"}
    return _WELL_KNOWN.get(type_name, reference)


def _schemas(name, message, path, comments):
    maps = {each.name: each for each in message.nested_type if each.options.map_entry}
    properties = {
        field.json_name: _field(field, maps) | {"description": comments[*path, 2, place]}
        for place, field in enumerate(message.field)
    }
    yield name, {"type": "object", "description": comments[path], "properties": properties}
    for number, enum in enumerate(message.enum_type):
        values = [value.name for value in enum.value]
        meanings = (f"- `{v}`: {comments[*path, 4, number, 2, n]}" for n, v in enumerate(values))
        meaning = "\n".join([comments[*path, 4, number], "", *meanings])
        yield f"{name}.{enum.name}", {"type": "string", "enum": values, "description": meaning}
    for number, nested in enumerate(message.nested_type):
        if nested.name not in maps:
            yield from _schemas(f"{name}.{nested.name}", nested, (*path, 3, number), comments)


def _field(field, maps):
    if entry := maps.get(field.type_name.rpartition(".")[2]):
        return {"type": "object", "additionalProperties": _field(entry.field[1], {})}
    one = _named(field.type_name) if field.type_name else _SCALARS[field.type]
    return {"type": "array", "items": one} if field.label == field.LABEL_REPEATED else one
