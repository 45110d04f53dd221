"""Find chosen elements in XML without building its tree. Names are compared by their hashes.

Elements go by their local names, whatever their namespace.
"""

import numpy as np

from assaykit.compute.kernel import kernel

# Why a scan stopped.
CLOSED, OPEN, FULL, DAMAGED, FOREIGN, TOO_DEEP, DECLARED = range(7)
# The columns of a found element. Each span is a start, with its end in the next column.
KIND, RECORD, CONTENT, FIRST, SECOND, WIDTH = 0, 1, 2, 4, 6, 8

_LESS, _GREATER, _SLASH, _EQUALS, _BANG, _QUESTION, _DASH, _BRACKET, _CLOSING = b"<>/=!?-[]"
_SPACE, _QUOTE, _APOSTROPHE, _COLON = b" \"':"
# How the declarations that change a document's content start: ENTITY and ATTLIST.
_ENTITY, _DEFAULTS = tuple(b"EN"), tuple(b"AT")
_IN_NAME = np.array(
    [code > 127 or chr(code).isalnum() or chr(code) in "_.-" for code in range(256)]
)
# Between documents stand spaces, a byte-order mark, or the end of a DOCTYPE.
_BETWEEN = np.array([code <= _SPACE or code in b"\xef\xbb\xbf]>" for code in range(256)])


@kernel(inline="always")
def _byte(data: np.ndarray, at: int) -> int:
    """An unsigned index spares the test for a negative one."""
    return data[np.uint64(at)]


@kernel(inline="always")
def read_name(data: np.ndarray, at: int) -> tuple[int, int]:
    """The FNV-style hash of the name that starts here, 0 if there is none, and where it ends."""
    code = 0
    while at < len(data) and _IN_NAME[_byte(data, at)]:
        code = (code ^ _byte(data, at)) * 1099511628211
        at += 1
    return code, at


@kernel(inline="always")
def _next(data: np.ndarray, at: int, one: int, other: int) -> int:
    while at < len(data) and _byte(data, at) != one and _byte(data, at) != other:
        at += 1
    return at


@kernel(inline="always")
def _past_spaces(data: np.ndarray, at: int) -> int:
    while at < len(data) and _byte(data, at) <= _SPACE:
        at += 1
    return at


@kernel
def _end_of_aside(data: np.ndarray, at: int) -> int:
    """The last byte of a comment, CDATA section, instruction or declaration, from its ! or ?."""
    mark, repeats = data[at], 1
    if mark == _BANG:
        if data[at + 1] != _DASH and data[at + 1] != _BRACKET:
            return _next(data, at, _GREATER, _BRACKET)
        mark, repeats = _DASH if data[at + 1] == _DASH else _CLOSING, 2
    at += 3 * repeats - 1
    while at < len(data) and not (
        data[at] == _GREATER and data[at - 1] == mark == data[at - repeats]
    ):
        at += 1
    return at


@kernel
def scan(
    data: np.ndarray, wanted: np.ndarray, open_tags: np.ndarray, found: np.ndarray
) -> tuple[int, int, int]:
    """Fill ``found`` with the wanted elements of whole records, checking that tags pair up.

    A row of ``wanted`` holds a tag, its parent (0 for any) and two attributes; the first row is
    the record. ``open_tags`` holds the root that all documents must share, then the elements
    around ``data``, padded with 0; it is left as they stand after the last whole record. Returns
    why the scan stopped, the number of rows found, and where that record ends.
    """
    tags = open_tags.copy()
    depth = record_depth = found_depth = at = count = records = whole_rows = whole_end = 0
    while depth + 1 < len(tags) and tags[depth + 1]:
        depth += 1
    while True:
        start = _next(data, at, _LESS, _LESS)
        while not depth and at < start:
            if not _BETWEEN[data[at]]:
                return FOREIGN, whole_rows, whole_end
            at += 1
        if start + 3 >= len(data):
            return OPEN if depth or start < len(data) else CLOSED, whole_rows, whole_end
        mark = _byte(data, start + 1)
        if mark in (_BANG, _QUESTION):
            if mark == _BANG and (data[start + 2], data[start + 3]) in (_ENTITY, _DEFAULTS):
                return DECLARED, whole_rows, whole_end
            at = _end_of_aside(data, start + 1) + 1
            if at > len(data):
                return OPEN, whole_rows, whole_end
            continue
        closes = mark == _SLASH
        tag, at = read_name(data, start + 1 + closes)
        if at < len(data) and _byte(data, at) == _COLON:
            tag, at = read_name(data, at + 1)
        at = _past_spaces(data, at)
        if at >= len(data):
            return OPEN, whole_rows, whole_end
        if closes:
            is_sound = depth > 0 and tag == tags[depth]
        else:
            is_sound = tag != 0 and not (record_depth and tag == wanted[0, 0])
        if not is_sound:
            return DAMAGED, whole_rows, whole_end
        if not closes:
            if not depth:
                if tags[0] and tags[0] != tag:
                    return FOREIGN, whole_rows, whole_end
                tags[0] = tag
            if depth + 1 == len(tags):
                return TOO_DEEP, whole_rows, whole_end
            kind = -1
            for each in range(1 if record_depth else 0, len(wanted) if record_depth else 1):
                if (
                    tag == wanted[each, 0]
                    and wanted[each, 1] in (0, tags[depth])
                    and not found_depth
                ):
                    kind = each
            if kind >= 0 and count == len(found):
                return FULL, whole_rows, whole_end
            depth += 1
            tags[depth] = tag
            if kind >= 0:
                found[count, KIND], found[count, RECORD] = kind, records
                for column in range(FIRST, WIDTH):
                    found[count, column] = 0
                if record_depth:
                    found_depth = depth
                else:
                    record_depth = depth
                count += 1
            while at < len(data) and _IN_NAME[_byte(data, at)]:
                name, at = read_name(data, at)
                if at < len(data) and _byte(data, at) == _COLON:
                    name, at = -1, read_name(data, at + 1)[1]
                equals = _past_spaces(data, at)
                at = _past_spaces(data, equals + 1)
                if at >= len(data):
                    return OPEN, whole_rows, whole_end
                quote, end = data[at], _next(data, at + 1, data[at], _LESS)
                is_quoted = quote in (_QUOTE, _APOSTROPHE) and (
                    end == len(data) or data[end] == quote
                )
                if data[equals] != _EQUALS or not is_quoted:
                    return DAMAGED, whole_rows, whole_end
                if kind >= 0 and name in (wanted[kind, 2], wanted[kind, 3]):
                    column = FIRST if name == wanted[kind, 2] else SECOND
                    found[count - 1, column], found[count - 1, column + 1] = at + 1, end
                at = _past_spaces(data, end + 1)
            closes = at < len(data) and data[at] == _SLASH
            at += closes
            if kind >= 0:
                found[count - 1, CONTENT] = at + 1
            start = at + 1
        if at >= len(data):
            return OPEN, whole_rows, whole_end
        if data[at] != _GREATER:
            return DAMAGED, whole_rows, whole_end
        at += 1
        if closes:
            if depth == found_depth:
                found[count - 1, CONTENT + 1], found_depth = start, 0
            depth -= 1
            if depth + 1 == record_depth:
                found[whole_rows, CONTENT + 1] = start
                record_depth, records, whole_rows, whole_end = 0, records + 1, count, at
                for level in range(len(tags)):
                    open_tags[level] = tags[level] if level <= depth else 0


@kernel
def gather(data: np.ndarray, starts: np.ndarray, offsets: np.ndarray, packed: np.ndarray) -> None:
    """Copy spans of ``data`` end to end, each to its offset."""
    for span in range(len(starts)):
        source, target = data[starts[span] :], packed[offsets[span] : offsets[span + 1]]
        for step in range(len(target)):
            target[step] = source[step]
