"""The public proto files, with their comments."""

import re
import tempfile
from functools import cache
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc

ROOT = Path(__file__).parents[2]


@cache
def proto_files():
    includes = ROOT / "proto", Path(protoc.__file__).with_name("_proto")
    sources = sorted(str(path) for path in ROOT.glob("proto/muse_jobs/v1/*.proto"))
    with tempfile.NamedTemporaryFile() as out:
        options = [f"-I{each}" for each in includes] + ["--include_source_info", f"-o{out.name}"]
        assert protoc.main(["protoc", *options, *sources]) == 0
        return FileDescriptorSet.FromString(Path(out.name).read_bytes()).file


def comments_of(file):
    """By path: the field numbers of descriptor.proto and the positions that lead to an element."""
    found = {}
    for place in file.source_code_info.location:
        text = "\n".join([*place.leading_detached_comments, place.leading_comments])
        text = re.sub(r"^ ", "", text + place.trailing_comments, flags=re.M).strip()
        found[tuple(place.path)] = re.sub(r"^  (\S+) +", r"- `\1`: ", text, flags=re.M)
    return found
