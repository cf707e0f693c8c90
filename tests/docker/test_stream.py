import struct
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold.isolation.backends.docker.stream import Demultiplexer


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from([1, 2]), st.binary(max_size=20)), max_size=10),
    st.lists(st.integers(0, 280)),
)
def test_frames_may_be_cut_anywhere(frames, cuts):
    sent = b"".join(struct.pack(">BxxxI", channel, len(data)) + data for channel, data in frames)
    stream = Demultiplexer()
    pieces = (sent[start:end] for start, end in pairwise([0, *sorted(cuts), 280]))
    assert b"".join(map(stream.feed, pieces)) == b"".join(d for c, d in frames if c == 1)
    assert stream.complaints == b"".join(d for c, d in frames if c == 2)
