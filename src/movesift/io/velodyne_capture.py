"""Packet captures of a spinning Velodyne LiDAR, through velodyne-decoder."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from movesift.core.fields import name_columns, pack_columns
from movesift.core.frame_content import Cloud
from movesift.core.recording import Recording, SourceInfo
from movesift.io.clouds.rows import make_cloud, translate_parse_errors
from movesift.runtime.errors import MovesiftError, describe_missing_extra

# A data packet has 12 blocks. Each begins with a flag and the azimuth in hundredths of a degree.
_PACKET_BYTES = 1206
_BLOCK_HEADER = struct.Struct("<HH")
_BLOCK_FLAG = 0xEEFF
_FULL_TURN = 36_000
_MAX_RANGE_M = 1000.0  # Disables the decoder's own limit of 200 m.


class _Packet(NamedTuple):
    offset: int  # Of its record in the file
    time: float  # Of the capturing host, in seconds
    sender: bytes  # The IP address
    payload: bytes


def load_capture(path: Path) -> Recording:
    """Return a frame for each whole revolution, counted from the azimuth of the first packet."""
    try:
        import dpkt
        import velodyne_decoder  # noqa: F401
    except ImportError:
        raise MovesiftError(f"{path}: {describe_missing_extra('Reading pcap', 'velodyne')}") from None
    starts: list[_Packet] = []
    packet_counts: list[int] = []
    previous_angle = _FULL_TURN
    with path.open("rb") as file, translate_parse_errors(path, "pcap file", dpkt.UnpackError):
        for packet in _iterate_packets(file):
            first_packet = starts[0] if starts else packet
            if packet.sender != first_packet.sender:
                raise MovesiftError(f"{path}: it has packets of several sensors. Filter it by IP address.")
            angle = (_get_azimuth(packet) - _get_azimuth(first_packet)) % _FULL_TURN
            if angle < previous_angle:
                starts.append(packet)
                packet_counts.append(0)
            packet_counts[-1] += 1
            previous_angle = angle
    if len(starts) < 2:
        raise MovesiftError(
            f"{path}: no whole revolution of Velodyne data packets. Convert another sensor's capture to a "
            "ROS bag or to PCD files with its maker's tools."
        )
    notes = []
    if packet_counts[-1] < min(packet_counts[:-1]):
        starts.pop()
        notes.append(f"The last revolution is incomplete. Its {packet_counts.pop()} packets are omitted.")
    readers = [
        partial(_read_revolution, path, start.offset, count)
        for start, count in zip(starts, packet_counts, strict=True)
    ]
    return replace(
        Recording.from_readers(readers),
        times=np.array([start.time for start in starts]),
        has_timestamps=True,
        source=SourceInfo("Velodyne capture", has_known_unit=True, is_slow_to_decode=True, files=(path,)),
        notes=tuple(notes),
    )


def _get_azimuth(packet: _Packet) -> int:
    return int(_BLOCK_HEADER.unpack_from(packet.payload)[1])


def _iterate_packets(file: BinaryIO, offset: int | None = None) -> Iterator[_Packet]:
    """Yield the data packets from the record at `offset`, or from the first. A truncated record ends them."""
    import dpkt

    reader = dpkt.pcap.Reader(file)
    is_cooked = reader.datalink() == dpkt.pcap.DLT_LINUX_SLL  # As from `tcpdump -i any`
    parse_link_layer = dpkt.sll.SLL if is_cooked else dpkt.ethernet.Ethernet
    offset = file.seek(offset or file.tell())
    try:
        for time, record in reader:
            datagram = parse_link_layer(record).data
            if isinstance(datagram, dpkt.ip.IP) and isinstance(datagram.data, dpkt.udp.UDP):
                payload = datagram.data.data
                if len(payload) == _PACKET_BYTES and _BLOCK_HEADER.unpack_from(payload)[0] == _BLOCK_FLAG:
                    yield _Packet(offset, float(time), datagram.src, payload)
            offset = file.tell()
    except dpkt.NeedData:
        return


@lru_cache(maxsize=1)
def _create_decoder_config(path: Path, _mtime_ns: int) -> Any:
    """An HDL-64E spreads its model and calibration over many packets. `_mtime_ns` invalidates the cache."""
    import dpkt
    import velodyne_decoder

    config = velodyne_decoder.Config(max_range=_MAX_RANGE_M, timestamp_first_packet=True)
    with path.open("rb") as file:
        factory_bytes = {packet.payload[-2:] for packet in islice(_iterate_packets(file), 2)}
    if len(factory_bytes) > 1:  # They are constant in all other models.
        with translate_parse_errors(path, "HDL-64E capture", dpkt.UnpackError):
            config.model, config.calibration = velodyne_decoder.hdl64e.read_calibration_from_pcap(path)
    return config


def _read_revolution(path: Path, offset: int, packet_count: int) -> Cloud:
    import velodyne_decoder

    with path.open("rb") as file, translate_parse_errors(path, "Velodyne capture", RuntimeError):
        packets = velodyne_decoder.PacketVector(
            [
                velodyne_decoder.VelodynePacket(packet.time, packet.payload)
                for packet in islice(_iterate_packets(file, offset), packet_count)
            ]
        )
        decoder = velodyne_decoder.ScanDecoder(_create_decoder_config(path, path.stat().st_mtime_ns))
        _, rows = decoder.decode(packets)
    names = [field.name for field in velodyne_decoder.PointField]
    return make_cloud(pack_columns(name_columns(names, rows)), path, None)
