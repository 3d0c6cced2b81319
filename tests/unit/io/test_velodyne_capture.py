"""Packet captures of a VLP-16."""

import struct

import dpkt
import numpy as np
import pytest

from movesift import MovesiftError, load

PACKETS_PER_REVOLUTION = 75
RANGE_M = 10


def write_capture(path, packet_count):
    """Every ray returns at `RANGE_M`, in counts of 2 mm."""
    returns = struct.pack("<HB", 500 * RANGE_M, 40) * 32
    with path.open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for index in range(packet_count):
            time = index / (10 * PACKETS_PER_REVOLUTION)
            azimuths = (9000 + 40 * np.arange(12 * index, 12 * index + 12)) % 36_000
            blocks = b"".join(struct.pack("<HH", 0xEEFF, azimuth) + returns for azimuth in azimuths)
            payload = blocks + struct.pack("<IBB", round(1e6 * time), 0x37, 0x22)
            datagram = dpkt.ip.IP(p=dpkt.ip.IP_PROTO_UDP, data=dpkt.udp.UDP(dport=2368, data=payload))
            writer.writepkt(bytes(dpkt.ethernet.Ethernet(data=datagram)), 1.7e9 + time)
    return path


@pytest.mark.parametrize("lost_byte_count", [0, 500, 1260])
def test_whole_revolutions_are_frames(tmp_path, lost_byte_count):
    path = write_capture(tmp_path / "a.pcap", 3 * PACKETS_PER_REVOLUTION + 20)
    path.write_bytes(path.read_bytes()[: path.stat().st_size - lost_byte_count])
    recording = load(path)
    np.testing.assert_allclose(recording.times - 1.7e9, [0, 0.1, 0.2], atol=1e-5)
    assert "incomplete" in recording.notes[0]
    frame = recording[1]
    assert len(frame.points) == PACKETS_PER_REVOLUTION * 12 * 32
    np.testing.assert_allclose(np.linalg.norm(frame.points, axis=1), RANGE_M, atol=0.02)
    np.testing.assert_allclose([frame.stamps.min(), frame.stamps.max()], [0, 0.1], atol=2e-3)


def test_other_files_are_rejected(tmp_path):
    with pytest.raises(MovesiftError, match="no whole revolution"):
        load(write_capture(tmp_path / "a.pcap", 0))
    (tmp_path / "a.pcap").write_text("not a capture, but long enough for its header")
    with pytest.raises(MovesiftError, match="not a readable pcap file"):
        load(tmp_path / "a.pcap")
