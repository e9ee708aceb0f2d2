"""Putting questions to a kept model, shards and catalogue, through the public API alone."""

import shutil
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import grpc
from google.protobuf import descriptor_pool
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message_factory import GetMessageClass

from muse_jobs import Client
from muse_jobs.cli.processes import serving
from tests.server.harness import eventually, is_level

FORMATS = Path(__file__).with_name("formats")
_VARYING = "request_id", "next_page_token"


@contextmanager
def served(kept, scratch, day, position, database=None):
    """Yields `ask(method, request)`. A copy is served, since opening a catalogue writes to it."""
    copy = shutil.copytree(kept, scratch / "copy")
    options = "--database", database or copy / "catalogue.sqlite", "--at", day, "--shard-servers=1"
    with (
        serving(copy / "model", copy / "shards", *options) as (_, address),
        Client(address, timeout=120) as client,
        grpc.insecure_channel(address) as channel,
    ):
        eventually(lambda: is_level(client, position))
        yield partial(_ask, channel)


def _ask(channel, method, request):
    """The request and the answer are in protobuf's JSON form."""
    rpc = descriptor_pool.Default().FindMethodByName(f"muse_jobs.v1.{method.replace('/', '.')}")
    message = ParseDict(request, GetMessageClass(rpc.input_type)())
    sent = channel.unary_unary(f"/muse_jobs.v1.{method}")(message.SerializeToString(), timeout=120)
    response = GetMessageClass(rpc.output_type).FromString(sent)
    fields = MessageToDict(response, preserving_proto_field_name=True)
    return {name: value for name, value in fields.items() if name not in _VARYING}
