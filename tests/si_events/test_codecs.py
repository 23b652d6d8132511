import io
import json
import lzma
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from si_events import codecs
from si_events.errors import TruncatedError, WireError
from si_events.si_pb2 import EventRecord

STREAMS = sorted((Path(__file__).parent.parent / "recordings").glob("*/run-*/stream.ndjson.xz"))
POD = (
    b'{"type":2,"objectID":"a","timestampNano":1798195432984122549,"eventChangeType":2,'
    b'"eventChangeDetail":200,"referenceID":"k","resource":{"resources":{"hugepages-1Gi":{},'
    b'"vcore":{"value":1000}}}}'
)


def delimited(records):
    stream = io.BytesIO()
    codecs.write_delimited(stream, records)
    return stream.getvalue()


@pytest.mark.parametrize("path", STREAMS, ids=lambda path: "/".join(path.parts[-3:-1]))
def test_a_recording_survives_every_encoding_byte_for_byte(path):
    lines = [line for line in lzma.decompress(path.read_bytes()).splitlines() if b"objectID" in line]
    assert len(lines) > 100
    records = codecs.read_delimited(io.BytesIO(delimited(map(codecs.from_json, lines))))
    again = [codecs.to_rest_json(codecs.from_json(codecs.to_canonical_json(record))) for record in records]
    assert again == lines


def test_canonical_json_has_names_and_quoted_numbers():
    assert json.loads(codecs.to_canonical_json(codecs.from_json(POD))) == {
        "type": "APP",
        "objectID": "a",
        "timestampNano": "1798195432984122549",
        "eventChangeType": "ADD",
        "eventChangeDetail": "APP_ALLOC",
        "referenceID": "k",
        "resource": {"resources": {"hugepages-1Gi": {}, "vcore": {"value": "1000"}}},
    }


def test_field_numbers_are_the_schedulers():
    record = codecs.from_protobuf(
        b"\x08\x02\x12\x01a\x2a\x01m\x30\x07\x38\x03\x40\x64\x4a\x01r\x52\x00\x5a\x01s"
    )
    assert codecs.to_rest_json(record) == (
        b'{"type":2,"objectID":"a","message":"m","timestampNano":7,"eventChangeType":3,'
        b'"eventChangeDetail":100,"referenceID":"r","resource":{},"state":"s"}'
    )


def test_unknown_enum_numbers_are_kept_and_unknown_keys_tolerated():
    record = codecs.from_json({"type": 9, "eventChangeDetail": 777, "novel": [1]})
    record = codecs.from_json(codecs.to_canonical_json(codecs.from_protobuf(codecs.to_protobuf(record))))
    assert codecs.to_rest_json(record) == b'{"type":9,"eventChangeDetail":777}'


def test_text_is_escaped_as_go_does():
    record = codecs.from_json(rb'{"message":"<a&b>\u2028\u0000\ud800\u00e9"}')
    assert (
        codecs.to_rest_json(record)
        == (r'{"message":"\u003ca\u0026b\u003e\u2028\u0000' + '\ufffd\u00e9"}').encode()
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"type":2', "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[1]", "JSON object"),
        (b'{"InstanceUUID":"x"}', "none of"),
        (b'{"type":"GALAXY"}', "GALAXY"),
        (b'{"type":true}', "type"),
        (b'{"type":1e99}', "type"),
        (b'{"type":99999999999}', "EventRecord"),
        (b'{"objectID":5}', "objectID"),
        (b'{"timestampNano":"soon"}', "timestampNano"),
        (b'{"timestampNano":9223372036854775808}', "timestampNano"),
        (b'{"resource":{"resources":{"vcore":3}}}', "EventRecord"),
    ],
)
def test_bad_json_names_its_cause(data, cause):
    with pytest.raises(WireError, match=cause):
        codecs.from_json(data)


def test_a_cut_off_stream_gives_its_whole_records_and_the_remainder():
    one = delimited([codecs.from_json(POD), EventRecord(message="x" * 200)])
    first = len(delimited([codecs.from_json(POD)]))
    for cut in range(first + 1, len(one)):
        records = codecs.read_delimited(io.BytesIO(one[:cut]))
        assert codecs.to_rest_json(next(records)) == POD
        with pytest.raises(TruncatedError) as raised:
            next(records)
        assert raised.value.remainder == one[first:cut]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"\xff\xff\xff\xff\x7f", "limit"), (b"\xff" * 12, "ten bytes"), (b"\x02\x12\x09", "not a protobuf")],
)
def test_bad_protobuf_names_its_cause(data, cause):
    with pytest.raises(WireError, match=cause):
        list(codecs.read_delimited(io.BytesIO(data)))


int64 = st.integers(-(2**63), 2**63 - 1)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text(), int64, st.integers(0, 2**31 - 1), st.dictionaries(st.text(), int64, max_size=3))
def test_any_record_survives_every_encoding(text, time, detail, amounts):
    record = EventRecord(type=2, objectID=text, state=text, timestampNano=time, eventChangeDetail=detail)
    for name, value in amounts.items():
        record.resource.resources[name].value = value
    assert codecs.from_json(codecs.to_rest_json(record)) == record
    assert codecs.from_json(codecs.to_canonical_json(record)) == record
    assert list(codecs.read_delimited(io.BytesIO(delimited([record, record])))) == [record, record]
