"""Quick compression without loss, for bytes that are mostly small or zero."""

import zlib


def packed(content: bytes) -> bytes:
    """`zlib.decompress` undoes it. It looks only for runs, which is several times as fast as looking for repeats."""
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return packer.compress(content) + packer.flush()
