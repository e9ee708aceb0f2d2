"""No caller of `muse_jobs.v1`, of a public Python name or of a command is ever broken."""

import json
from types import ModuleType

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_tools import protoc

from tests.promises.record import RECORD, breaks, extend
from tests.promises.surface import current_surface, of_commands, of_module, of_protos

PROTO = """
syntax = "proto3";
package shop.v1;
message Order {
  enum State { NEW = 0; PAID = 1; }
  message Line { int32 count = 1; }
  string order_id = 1;
  optional double price = 2;
  repeated string notes = 3;
  oneof way { string post = 4; string email = 5; }
}
message Receipt {}
service Till { rpc Pay(Order) returns (Receipt); }
"""
PYTHON = """
from dataclasses import dataclass
__all__ = ["Address", "Client", "Refusal"]
class Refusal(ValueError):
    exit_code = 2
@dataclass
class Address:
    town: str = ""
class _Base:
    def __enter__(self) -> None: ...
class Client(_Base):
    def pay(self, order: str, tip: int | None = 0, *, note: str = "") -> int: ...
    @property
    def balance(self): ...
"""
COMMANDS = """
from enum import StrEnum
from typing import Annotated
from typer import Argument, Option, Typer
Way = StrEnum("Way", "post email")
app, till = Typer(add_completion=False), Typer()
app.add_typer(till, name="till")
@till.command()
def pay(
    order: str, payer: str,
    out: Annotated[str, Option()],
    way: Way = Way.post,
    tip: Annotated[int, Option("--tip", "-t", min=0, max=9, envvar="TIP")] = 0,
    note: list[str] | None = None,
    memo: str = "",
): ...
"""


def executed(source):
    module = ModuleType("shop")
    exec(source, vars(module))
    return module


@pytest.fixture
def after(tmp_path):
    """The breaks that come of one edit to a source."""

    def compiled(source):
        (tmp_path / "shop.proto").write_text(source)
        out = tmp_path / "shop.bin"
        assert protoc.main(["protoc", f"-I{tmp_path}", f"-o{out}", "shop.proto"]) == 0
        return of_protos(FileDescriptorSet.FromString(out.read_bytes()).file)

    surfaces = {
        PROTO: compiled,
        PYTHON: lambda source: of_module(executed(source)),
        COMMANDS: lambda source: of_commands(executed(source).app),
    }

    def edit(old, new):
        (source,) = [each for each in surfaces if old in each]
        return breaks(surfaces[source](source), surfaces[source](source.replace(old, new)))

    return edit


def test_nothing_recorded_has_been_broken():
    recorded = json.loads(RECORD.read_bytes())
    assert {name.split()[0] for name in recorded} == {
        "enum",
        "message",
        "service",
        "python",
        "muse",
    }
    assert breaks(recorded, current_surface()) == []


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("Receipt", "Bill", "message shop.v1.Receipt: removed"),
        ("string order_id = 1;", "reserved 1;", "Order order_id: removed"),
        ("order_id", "id", "Order order_id: removed or renamed"),
        ("order_id = 1", "order_id = 9", "order_id: number was 1, and is 9"),
        ("order_id = 1", 'order_id = 1 [json_name = "id"]', "order_id: json"),
        ("int32 count", "int64 count", "Order.Line count: type"),
        ("optional double", "double", "price: label was optional"),
        ("repeated string", "string", "notes: label was repeated"),
        ("string email = 5; }", "} string email = 5;", "email: label was oneof way"),
        ("PAID = 1;", "", "Order.State PAID: removed"),
        ("PAID = 1", "PAID = 2", "PAID: number"),
        ("rpc Pay", "rpc Settle", "Till Pay: removed"),
        ("Pay(Order)", "Pay(Receipt)", "Pay: takes"),
        ("returns (Receipt)", "returns (stream Receipt)", "Pay: returns"),
        ('"Client", ', "", "shop.Client: removed"),
        ("def pay(self", "def settle(self", "Client.pay: removed"),
        ("def pay(self", "async def pay(self", "Client.pay: kind"),
        ("Client(_Base)", "Client", "Client.__enter__: removed"),
        ("def balance", "def _balance", "Client.balance: removed"),
        ("    @property\n", "", "Client.balance: kind"),
        ("self, order", "self, cart", "Client.pay order: removed"),
        ("self, order: str,", "self, order: str, /,", "Client.pay order: removed"),
        ("tip: int | None = 0, *,", "*, tip: int | None = 0,", "pay tip: position was 1"),
        ("self, order: str,", "self, order: str, till: int = 0,", "pay tip: position"),
        ('note: str = ""', "note: str", "pay note: required"),
        ("*, note", "*, pin: int, note", "pay pin: new and required"),
        ("tip: int | None", "tip: int", "pay tip: accepts"),
        ("-> int", "-> int | None", "Client.pay: returns"),
        ("(ValueError)", "(Exception)", "Refusal: bases"),
        ("exit_code = 2", "exit_code = 1", "Refusal.exit_code: value"),
        ("town: str", "city: str", "Address.town: removed"),
        ('name="till"', 'name="desk"', "muse till pay: removed"),
        ("memo: str", "remark: str", "pay --memo: removed or renamed"),
        (', "-t"', "", "pay -t: removed"),
        ('memo: str = ""', "*, memo: Annotated[str, Option()]", "--memo: required"),
        ("    out:", "    pin: Annotated[int, Option()], out:", "--pin: new and required"),
        ("payer: str,", "payer: str, shop: str,", "pay SHOP: new and required"),
        ("order: str, payer: str", "payer: str, order: str", "pay ORDER: position was 0"),
        ("payer: str", "payer: Annotated[str, Option()]", "pay PAYER: removed"),
        ('memo: str = ""', "memo: int = 0", "--memo: type was str, and is int"),
        ('memo: str = ""', "memo: Way = Way.post", "--memo: choices"),
        ('"post email"', '"post"', "--way: choices"),
        ("list[str] | None", "str | None", "--note: repeatable"),
        ("min=0", "min=1", "--tip: min"),
        ("max=9", "max=8", "--tip: max"),
        ('"TIP"', '"GRATUITY"', "--tip: variables"),
    ],
)
def test_each_kind_of_break_is_caught(after, old, new, found):
    assert found in "\n".join(after(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("message Receipt {}", "message Receipt { bool paid = 1; } message Refund {}"),
        ("PAID = 1;", "PAID = 1; SENT = 2;"),
        ("rpc Pay", "rpc Undo(Receipt) returns (Order); rpc Pay"),
        ("    @property", "    def undo(self, receipt: str): ...\n    @property"),
        ("*, note", "*, pin: int = 0, note"),
        ("*, note", "note"),
        ("self, order: str", "self, order: str | int = 0"),
        ("_Base", "_Connection"),
        ('town: str = ""', 'town: str = ""\n    street: str = ""'),
        ("@till.command()", "@till.command()\ndef undo(receipt: str): ...\n@till.command()"),
        ("    way:", '    shop: Annotated[str, Argument()] = "", pin: int = 0, way:'),
        ("Option()],", 'Option("--out", "-o")] = "",'),
        ('"post email"', '"post email pigeon"'),
        ("min=0, max=9", "max=99"),
    ],
)
def test_additions_pass(after, old, new):
    assert after(old, new) == []


def test_the_record_grows_and_never_shrinks(tmp_path):
    path, first = tmp_path / "surface.json", {"muse pay": {}}
    second = first | {"muse pay --tip": {"type": "int"}}
    assert (extend(path, first), extend(path, second)) == (1, 1)
    with pytest.raises(SystemExit, match="muse pay --tip: removed"):
        extend(path, first)
    assert json.loads(path.read_text()) == second
