"""Writing small files as other programs do, and reading them with given settings."""

import gzip
import zipfile

import openpyxl

from muse_jobs.io.tables.reading import read_table
from muse_jobs.io.tables.settings import TableSettings, following
from muse_jobs.schema.columns import ADS


def save(folder, name, content):
    data = content.encode() if isinstance(content, str) else content
    (folder / name).write_bytes(gzip.compress(data, 1) if name.endswith(".gz") else data)
    return folder / name


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(["|".join(cell) if isinstance(cell, list) else cell for cell in row])
    book.save(path)
    return path


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in member for member in members.values())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member.replace(old, new))
    return path


def read(path, schema=ADS, **settings):
    with following({schema.name: TableSettings(**settings)}):
        return read_table(path, schema)
