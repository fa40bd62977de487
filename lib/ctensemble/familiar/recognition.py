"""Recognising a training patient: by id, by the same pixels, or by a perceptual hash of a copy."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.fft import dctn

from ctensemble.data.cohort import Cohort
from ctensemble.data.similarity import BLOCK
from ctensemble.readers.names import loose
from ctensemble.sources.source import BY_FILE

LOWEST, SIDE = 2, 18  # the waves that are hashed. The slowest are the same in every chest.
MOST_UNLIKE = 24  # of the 256 bits
MOST_COMPARED = 5000  # which keeps the time linear
BY_PIXELS, BY_LIKENESS, BY_ID = "the same slice", "a copy of a slice", "their id"
MADE_UP = r"(?:^|/)(?:inferred|unnamed)-\d+"


def hashes(thumbnails: np.ndarray) -> list[str]:
    """The signs of 256 cosine waves. They outlast compression, resizing and brightening."""
    waves = dctn(thumbnails.astype(np.float32), axes=(1, 2), norm="ortho")[:, LOWEST:SIDE, LOWEST:SIDE]
    bits = np.packbits(waves.reshape(len(waves), (SIDE - LOWEST) ** 2) > 0, axis=1)
    return [row.tobytes().hex() for row in bits]


def telling_hashes(thumbnails: np.ndarray, groups: pd.Series) -> list[str]:
    """Those that no other group's resembles. The top of one skull looks like the top of another."""
    content = has_content(thumbnails)
    texts, group = np.array(hashes(thumbnails[content])), pd.factorize(groups[content])[0]
    if not len(texts):
        return []
    signs, sample = _signs(texts.tolist()), np.random.default_rng(0).permutation(len(texts))[:MOST_COMPARED]
    nearest = [
        np.where(group[block, None] == group[sample], 0, signs[block] @ signs[sample].T).max(1)
        for block in np.split(np.arange(len(texts)), range(BLOCK, len(texts), BLOCK))
    ]
    return sorted(set(texts[(signs.shape[1] - np.concatenate(nearest)) / 2 > 2 * MOST_UNLIKE].tolist()))


def has_content(thumbnails: np.ndarray) -> np.ndarray:
    """Everybody's blank slices are alike."""
    return thumbnails.std((1, 2)) >= 3


def _signs(texts: Sequence[str]) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(texts)), np.uint8)).reshape(len(texts), -1)
    return bits.astype(np.float32) * 2 - 1


def unlikeness(asked: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """For each hash, the bits in which it differs from the nearest known one."""
    ours, theirs = _signs(asked), _signs(known)
    blocks = np.split(ours, range(BLOCK // 4, len(ours), BLOCK // 4))
    return (ours.shape[1] - np.concatenate([(block @ theirs.T).max(1) for block in blocks])) / 2


def has_id(table: pd.DataFrame) -> pd.Series:
    """A picture's own file name is no patient's id, nor is a name that we made up."""
    named = table["volume"] | (table["named_by"] != BY_FILE)
    return named & ~table["inferred"] & ~table["patient"].str.contains(MADE_UP)


def _spellings(patients: pd.Series) -> pd.DataFrame:
    """Each id in full, and without the source or folder before it, unless many end alike, as in `p1/scan`."""
    ids = pd.Series(patients.unique(), dtype=str)
    ends = ids.str.replace(r".*/", "", regex=True).map(loose)
    common = ends.groupby(ends).transform("size") > 2
    return pd.DataFrame({"whole": ids.map(loose), "end": ends.mask(common, ids.map(loose))}).set_axis(ids)


def recognised(cohort: Cohort, patients: pd.Series, keys: Sequence[str], known: Sequence[str]) -> pd.Series:
    """For each slice, how its group is known from those patients, pixel keys and hashes; or nothing."""
    table, content = cohort.table, has_content(cohort.thumbnails)
    theirs = _spellings(patients[~patients.str.contains(MADE_UP)])
    same_id = _spellings(table["patient"]).isin(set(theirs.to_numpy().ravel())).any(axis=1)
    copied = unlikeness(hashes(cohort.thumbnails), known) <= MOST_UNLIKE if known else False
    ways = {
        BY_PIXELS: table["key"].isin(keys) & content,
        BY_LIKENESS: pd.Series(content & copied),
        BY_ID: table["patient"].map(same_id) & has_id(table),
    }
    return pd.Series(np.select([own.groupby(table["group"]).transform("any") for own in ways.values()], list(ways), ""))
