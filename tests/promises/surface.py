"""The public surface as entries that can be recorded and compared.

An entry's name is its owner's name, a space, and its own. Its facts are JSON values.
"""

import importlib
import inspect
import pkgutil
import re
from enum import Enum
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import typer
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import Message

import muse_jobs
import muse_jobs.v1
from muse_jobs.cli.app import build_app
from muse_training import api

_PROTOCOLS = {"__init__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__"}
_MODULES = re.compile(r"\b(?:\w+\.)+(?=\w)")


def current_surface():
    modules = pkgutil.iter_modules(muse_jobs.v1.__path__, "muse_jobs.v1.")
    files = [
        FileDescriptorProto.FromString(importlib.import_module(each.name).DESCRIPTOR.serialized_pb)
        for each in modules
        if each.name.endswith("_pb2")
    ]
    return of_protos(files) | of_module(muse_jobs) | of_module(api) | of_commands(build_app())


def of_protos(files):
    return {name: facts for file in files for name, facts in _proto_file(file)}


def _proto_file(file):
    # Moving a type to another file would break the imports of generated code.
    yield from _proto_types(file.package, file.message_type, file.enum_type, file.name)
    for service in file.service:
        owner = f"service {file.package}.{service.name}"
        yield owner, {"file": file.name}
        for rpc in service.method:
            takes = "stream " * rpc.client_streaming + rpc.input_type.lstrip(".")
            returns = "stream " * rpc.server_streaming + rpc.output_type.lstrip(".")
            yield f"{owner} {rpc.name}", {"takes": takes, "returns": returns}


def _proto_types(scope, messages, enums, file):
    for enum in enums:
        owner = f"enum {scope}.{enum.name}"
        yield owner, {"file": file}
        yield from ((f"{owner} {each.name}", {"number": each.number}) for each in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        yield f"message {name}", {"file": file}
        yield from (
            (f"message {name} {each.name}", _field(each, message)) for each in message.field
        )
        yield from _proto_types(name, message.nested_type, message.enum_type, file)


def _field(field, message):
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    facts = {"number": field.number, "type": field.type_name.lstrip(".") or scalar}
    if field.label == field.LABEL_REPEATED:
        facts["label"] = "repeated"
    elif field.proto3_optional:
        facts["label"] = "optional"
    elif field.HasField("oneof_index"):
        facts["label"] = f"oneof {message.oneof_decl[field.oneof_index].name}"
    usual = re.sub(r"_+(.)", lambda found: found[1].upper(), field.name)
    return facts | ({"json": field.json_name} if field.json_name not in ("", usual) else {})


def of_module(module):
    entries = {}
    for name in module.__all__:
        entries.update(_member(f"python {module.__name__}.{name}", getattr(module, name)))
    return entries


def _member(name, value):
    if inspect.isclass(value) and issubclass(value, Message):
        yield name, {"kind": f"message {value.DESCRIPTOR.full_name}"}
    elif inspect.isclass(value):
        yield from _class(name, value)
    elif inspect.isroutine(value):
        yield from _function(name, value)
    elif isinstance(value, Enum | int | str):
        yield name, {"kind": "attribute", "value": str(value)}
    else:
        yield name, {"kind": "attribute"}


def _class(name, kind):
    own = [each for each in kind.__mro__ if each.__module__ != "builtins"]
    bases = [each.__name__ for each in kind.__mro__[1:-1] if not each.__name__.startswith("_")]
    yield name, {"kind": "class", "bases": bases}
    fields = {field for each in own for field in inspect.get_annotations(each)}
    for member in sorted(fields.union(*map(vars, own))):
        if not member.startswith("_") or member in _PROTOCOLS:
            # A field's class attribute is only its default.
            is_field = member in getattr(kind, "__dataclass_fields__", ())
            value = None if is_field else getattr(kind, member, None)
            yield from _member(f"{name}.{member}", value)


def _function(name, function):
    signature = inspect.signature(function)
    kind = "coroutine" if inspect.iscoroutinefunction(function) else "function"
    yield name, {"kind": kind, "returns": " | ".join(_type_names(signature.return_annotation))}
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind)
        own = stars or (f"#{position}" if each.kind is each.POSITIONAL_ONLY else each.name)
        facts = {"accepts": _type_names(each.annotation)}
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            facts["position"] = position
        if each.default is each.empty and not stars:
            facts["required"] = True
        yield f"{name} {own}", facts


def _type_names(annotation):
    """Without their modules, which are private and may move."""
    if get_origin(annotation) is Literal:  # One by one, so that a choice can be added.
        return sorted(map(repr, get_args(annotation)))
    union = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    names = (inspect.formatannotation(None if each is NoneType else each) for each in union)
    return sorted(_MODULES.sub("", name) for name in names)


def of_commands(app):
    return dict(_command("muse", typer.main.get_command(app)))


def _command(name, command):
    yield name, {}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        facts = _parameter(parameter)
        if parameter in arguments:
            called = (parameter.metavar or parameter.name).upper().strip("[].")
            yield f"{name} {called}", facts | {"position": arguments.index(parameter)}
        else:
            first, *aliases = parameter.opts + parameter.secondary_opts
            yield f"{name} {first}", facts
            # Only the first spelling counts as required, so that adding one after it passes.
            optional = {key: fact for key, fact in facts.items() if key != "required"}
            yield from ((f"{name} {each}", optional) for each in aliases)
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", inner)


def _parameter(parameter):
    annotation = parameter.type_descriptor.annotation
    value = get_args(annotation)[0] if get_origin(annotation) is list else annotation
    if get_origin(value) is Literal:
        facts = {"type": "str", "choices": [str(each) for each in get_args(value)]}
    elif inspect.isclass(value) and issubclass(value, Enum):
        facts = {"type": "str", "choices": [str(each.value) for each in value]}
    else:
        facts = {"type": _type_names(value)[0]}
    variables = [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar
    others = {
        "required": parameter.required or None,
        "repeatable": value is not annotation or None,
        "min": parameter.min,
        "max": parameter.max,
        "formats": parameter.type_descriptor.parameter_info.formats,
        "variables": variables,
    }
    return facts | {name: fact for name, fact in others.items() if fact is not None}
