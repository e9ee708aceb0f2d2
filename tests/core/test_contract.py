import re
import subprocess
import sys
from itertools import pairwise

import pytest

from muse_jobs import Ad, Seeker
from muse_jobs.schema.columns import ADS, SEEKERS, Kind
from tests.support import ROOT


def test_the_generated_stubs_match_the_proto_files(tmp_path):
    outputs = [f"--{kind}_out={tmp_path}" for kind in ("python", "pyi", "grpc_python")]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}", *outputs]
    subprocess.run([*protoc, *ROOT.glob("proto/**/*.proto")], check=True)
    generated = list(tmp_path.rglob("*_pb2*"))
    assert generated
    for path in generated:
        assert path.read_text() == (ROOT / path.relative_to(tmp_path)).read_text(), "run make proto"


@pytest.mark.parametrize(("message", "schema"), [(Seeker, SEEKERS), (Ad, ADS)])
def test_messages_have_the_tables_columns_but_not_gender(message, schema):
    fields = {field.name: field.is_repeated for field in message.DESCRIPTOR.fields}
    columns = {column.name: column.kind is Kind.LIST for column in schema.columns}
    columns.pop("gender", None)
    columns.pop("query", None)  # It is a field of the request.
    assert fields == columns


def test_every_part_of_the_protos_has_a_comment_for_the_reference():
    declaration = re.compile(r"(service|rpc|message|enum) |[^/]* = \d+;")
    for path in ROOT.glob("proto/**/*.proto"):
        lines = [line.strip() for line in path.read_text().splitlines()]
        bare = [b for a, b in pairwise(lines) if declaration.match(b) and not a.startswith("//")]
        assert bare == [], path.name
