"""Makes a PyTorch trace longer by repeating its steps."""

import gzip
import re

_NUMBERED = re.compile(rb'("ts": |"[Ee]xternal id": |"correlation": |"id": |"Sequence number": |ProfilerStep#)(\d+)')


def repeat_steps(trace, out, times):
    """Each copy comes later, and has ids of its own. Gives the unpacked size."""
    head, opening, rest = gzip.decompress(trace.read_bytes()).partition(b'"traceEvents": [')
    events, closing, tail = rest.rpartition(b"]")
    pieces = _NUMBERED.split(events)
    keys, numbers = pieces[1::3], list(map(int, pieces[2::3]))
    by_key = {key: [number for k, number in zip(keys, numbers, strict=True) if k == key] for key in set(keys)}
    id_stride = 1 + max(max(found) for key, found in by_key.items() if key != b'"ts": ')
    strides = {key: max(by_key[key]) - min(by_key[key]) + 1 for key in (b'"ts": ', b"ProfilerStep#")}
    with gzip.open(out, "wb", compresslevel=1) as file:
        size = file.write(head + opening)
        for copy in range(times):
            pieces[2::3] = [
                b"%d" % (n + copy * strides.get(key, id_stride)) for key, n in zip(keys, numbers, strict=True)
            ]
            size += file.write(b"," * bool(copy) + b"".join(pieces))
        return size + file.write(closing + tail)
