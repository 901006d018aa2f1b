"""Encodes and decodes the subset of Android binary XML (ResourceTypes.h) in a manifest."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

AttributeValue = str | int | bool

_NAMESPACE = "http://schemas.android.com/apk/res/android"
_ATTRIBUTE_IDS = {
    "label": 0x01010001,
    "name": 0x01010003,
    "debuggable": 0x0101000F,
    "exported": 0x01010010,
    "authorities": 0x01010018,
    "value": 0x01010024,
    "scheme": 0x01010027,
    "minSdkVersion": 0x0101020C,
    "versionCode": 0x0101021B,
    "versionName": 0x0101021C,
    "targetSdkVersion": 0x01010270,
}
_POOL, _DOCUMENT, _RESOURCE_MAP = 0x0001, 0x0003, 0x0180
_START_NAMESPACE, _END_NAMESPACE, _START, _END = 0x0100, 0x0101, 0x0102, 0x0103
_STRING, _INTEGER, _BOOLEAN = 0x03, 0x10, 0x12
_NONE = 0xFFFFFFFF
_UTF8_POOL = 0x100


@dataclass
class XmlElement:
    tag: str
    attributes: dict[str, AttributeValue] = field(default_factory=dict)
    children: list[XmlElement] = field(default_factory=list)

    def iter_descendants(self, tag: str) -> Iterator[XmlElement]:
        """Yield the elements named `tag`, at any depth."""
        for child in self.children:
            if child.tag == tag:
                yield child
            yield from child.iter_descendants(tag)

    def get_values(self, tag: str, attribute: str = "name") -> list[str]:
        elements = self.iter_descendants(tag)
        return [str(e.attributes[attribute]) for e in elements if attribute in e.attributes]


def encode_xml(root: XmlElement) -> bytes:
    # Names with resource ids come first in the string pool, in resource map order.
    strings = {name: index for index, name in enumerate([*_ATTRIBUTE_IDS, "android", _NAMESPACE])}
    namespace = struct.pack("<II", strings["android"], strings[_NAMESPACE])
    body = _encode_node(_START_NAMESPACE, namespace) + _encode_element(root, strings)
    body += _encode_node(_END_NAMESPACE, namespace)
    ids = struct.pack(f"<{len(_ATTRIBUTE_IDS)}I", *_ATTRIBUTE_IDS.values())
    resource_map = _encode_chunk(_RESOURCE_MAP, b"", ids)
    return _encode_chunk(_DOCUMENT, b"", _encode_pool(list(strings)) + resource_map + body)


def _add_string(strings: dict[str, int], text: str) -> int:
    return strings.setdefault(text, len(strings))


def _encode_chunk(kind: int, header: bytes, body: bytes) -> bytes:
    header_size = 8 + len(header)
    return struct.pack("<HHI", kind, header_size, header_size + len(body)) + header + body


def _encode_node(kind: int, body: bytes) -> bytes:
    return _encode_chunk(kind, struct.pack("<II", 1, _NONE), body)


def _encode_element(element: XmlElement, strings: dict[str, int]) -> bytes:
    name = struct.pack("<II", _NONE, _add_string(strings, element.tag))
    ordered = sorted(element.attributes.items(), key=lambda a: _ATTRIBUTE_IDS.get(a[0], _NONE))
    attributes = struct.pack("<6H", 20, 20, len(ordered), 0, 0, 0)
    attributes += b"".join(_encode_attribute(key, value, strings) for key, value in ordered)
    children = b"".join(_encode_element(child, strings) for child in element.children)
    return _encode_node(_START, name + attributes) + children + _encode_node(_END, name)


def _encode_attribute(name: str, value: AttributeValue, strings: dict[str, int]) -> bytes:
    namespace = strings[_NAMESPACE] if name in _ATTRIBUTE_IDS else _NONE
    if isinstance(value, str):
        raw, kind, data = _add_string(strings, value), _STRING, _add_string(strings, value)
    elif isinstance(value, bool):
        raw, kind, data = _NONE, _BOOLEAN, _NONE if value else 0
    else:
        raw, kind, data = _NONE, _INTEGER, value
    return struct.pack("<IIIHBBI", namespace, _add_string(strings, name), raw, 8, 0, kind, data)


def _encode_pool(strings: list[str]) -> bytes:
    offsets, data = b"", b""
    for text in strings:
        encoded = text.encode("utf-16-le")
        if len(encoded) > 0xFFFE:
            raise ValueError(f"manifest string {text[:20]!r}... exceeds 32,767 characters")
        offsets += struct.pack("<I", len(data))
        data += struct.pack("<H", len(encoded) // 2) + encoded + b"\0\0"
    header = struct.pack("<5I", len(strings), 0, 0, 28 + len(offsets), 0)
    return _encode_chunk(_POOL, header, offsets + data + b"\0" * (-len(data) % 4))


def decode_xml(data: bytes) -> XmlElement:
    """Decode `data`. Raise ValueError if it is not binary XML."""
    try:
        return _decode_chunks(data)
    except (struct.error, IndexError) as error:
        raise ValueError("corrupt binary XML") from error


def _decode_chunks(data: bytes) -> XmlElement:
    strings: list[str] = []
    open_elements = [XmlElement("")]
    offset = 8
    while offset < len(data):
        kind, header_size, chunk_size = struct.unpack_from("<HHI", data, offset)
        if kind == _POOL:
            strings = _read_pool(data[offset : offset + chunk_size])
        elif kind == _START:
            element = _read_element(data[offset + header_size : offset + chunk_size], strings)
            open_elements[-1].children.append(element)
            open_elements.append(element)
        elif kind == _END:
            open_elements.pop()
        offset += max(chunk_size, 8)
    return open_elements[0].children[0]


def _read_element(body: bytes, strings: list[str]) -> XmlElement:
    _, name, start, stride, attribute_count = struct.unpack_from("<IIHHH", body)
    element = XmlElement(strings[name])
    for index in range(attribute_count):
        _, key, _, _, _, kind, data = struct.unpack_from("<IIIHBBI", body, start + index * stride)
        value = strings[data] if kind == _STRING else bool(data) if kind == _BOOLEAN else data
        element.attributes[strings[key]] = value
    return element


def _read_pool(chunk: bytes) -> list[str]:
    string_count, _, flags, start = struct.unpack_from("<4I", chunk, 8)
    read = _read_utf8 if flags & _UTF8_POOL else _read_utf16
    offsets = struct.unpack_from(f"<{string_count}I", chunk, 28)
    return [read(chunk, start + offset) for offset in offsets]


def _read_utf16(chunk: bytes, offset: int) -> str:
    (length,) = struct.unpack_from("<H", chunk, offset)
    return chunk[offset + 2 : offset + 2 + 2 * length].decode("utf-16-le", "replace")


def _read_utf8(chunk: bytes, offset: int) -> str:
    for _length_in_characters_then_bytes in range(2):
        offset += 2 if chunk[offset] & 0x80 else 1
    return chunk[offset : chunk.index(0, offset)].decode(errors="replace")
