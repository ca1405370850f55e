"""XES files, as process-mining tools write them."""

import gzip

import pytest
from pytest import approx

import tdkit as td
from tdkit.tables.formats import xes

XES = """<?xml version="1.0" encoding="UTF-8"?>
<log xes.version="1.0" xmlns="http://www.xes-standard.org/">
  <global scope="event">
    <date key="time:timestamp" value="1970-01-01T00:00:00.000+01:00"/>
    <string key="team" value="UNKNOWN"/>
  </global>
  <string key="concept:name" value="the log"/>
  <trace>
    <string key="concept:name" value="007"/>
    <event>
      <string key="concept:name" value="R&amp;D caf&#233;">
        <string key="concept:name" value="nested"/>
      </string>
      <date value="2024-03-31T01:00:00.000+01:00" key="time:timestamp"/>
      <string key="state" value="Ohio"/>
      <string key="lifecycle:transition" value="start"/>
    </event>
    <event>
      <string key="concept:name" value="shut"/>
      <list key="parts"><values><string key="concept:name" value="listed"/></values></list>
      <date key="time:timestamp" value="2024-03-31T05:00:00+02:00"/>
      <string key="team" value="north"/>
      <string key="lifecycle:transition" value="complete"/>
    </event>
    <float key="amount" value="1.5E3"/>
  </trace>
  <trace><string key="concept:name" value="empty"/></trace>
  <trace>
    <string key="concept:name" value="8"/>
    <event>
      <string key="concept:name" value="shut"/>
      <date key="time:timestamp" value="2024-03-31T09:00:00Z"/>
    </event>
  </trace>
</log>
"""


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.xes", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return td.read_log(tmp_path / name, **options)

    return read


PREFIXED = XES.replace("<", "<x:").replace("<x:/", "</x:").replace("<x:?", "<?")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (XES, "log.xes"),
        (gzip.compress(XES.encode()), "LOG.XES.GZ"),
        (PREFIXED.replace("xmlns", "xmlns:x"), "log.xes"),
        (XES.replace("UTF-8", "UTF-16").encode("utf-16"), "log.xes"),
        (XES.replace("UTF-8", "ISO-8859-1").replace("&#233;", "é").encode("latin-1"), "log.xes"),
        (XES.replace("<log ", "<!DOCTYPE log><log "), "log.xes"),
    ],
    ids=["plain", "gzipped", "prefixed", "utf-16", "latin-1", "doctype"],
)
def test_standard_keys_need_no_options(read, text, name, monkeypatch):
    monkeypatch.setattr(xes, "_BATCH", 2)
    log = read(text, name, unit="hours", attributes=["amount", "team"])
    assert (log.keys.to_list(), log.states) == (["007", "8"], ["R&D café", "shut"])
    assert log.reward == approx([3, 0, 0])  # the clocks went forward
    assert log.attributes.rows() == [(1500, None), (1500, "north"), (None, None)]
    assert "1 traces have no events" in log.reading.notes[0]


def test_lifecycles_are_noted_or_told_apart(read):
    assert "lifecycle (complete, start)" in read(XES).reading.notes[1]
    log = read(XES, state="concept:name,lifecycle:transition", where="amount > 0", terminal="shut")
    assert log.states == ["R&D café | start", "shut | complete"]


def test_every_trace_is_a_case_whatever_its_name(read):
    assert read(XES.replace('"8"', '"007"')).keys.to_list() == ["007", "007 (trace 3)"]
    assert len(read(XES.replace('"concept:name" value="8"', '"x" value="8"'))) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XES.replace("<log ", '<!DOCTYPE log [<!ENTITY e "x">]><log '), "has a DTD"),
        (XES.replace("<log ", '<!DOCTYPE log SYSTEM "log.dtd"><log '), "has a DTD"),
        (XES.replace("&amp;", "&e;"), r"at line 11 \(undefined entity\)"),
        (XES[: XES.rindex("<trace>")], "stops at line 28, before its log ends"),
        (XES[:-60], "before its log ends"),
        (XES.replace("UTF-8", "Shift_JIS"), "save it as UTF-8"),
        (XES.replace('"time:timestamp" value="2024-03-31T09', '"t" value="'), "event at line 30"),
        ("<html/>", "starts with <html>"),
        ("<log><trace/></log>", "no events"),
        ("<log><trace><event/></trace></log>", "hold the states"),
        ("case,activity\n", "not valid XML at line 1"),
    ],
    ids=range(11),
)
def test_bad_files_are_refused_with_their_cause(read, text, message):
    with pytest.raises(td.InputError, match=message):
        read(text)


def test_a_download_that_was_cut_short(read):
    with pytest.raises(td.InputError, match="ended before"):
        read(gzip.compress(XES.encode())[:-40], "log.xes.gz")
