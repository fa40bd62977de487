"""`features.py BACKBONE FILE`: its features of eight phantom slices on this device, with fixed random weights."""

import sys
from functools import partial

import numpy as np

from ctensemble import Member, load_cohort
from ctensemble.models.stock import classifier
from ctensemble.training.job import Start
from ctensemble.training.trunk import Trunk

if __name__ == "__main__":
    name, file = sys.argv[1:]
    start = Start.of(Member(name, partial(classifier, name, image_size=112, pretrained=False)), "ab")
    [features] = Trunk(start.network, start.frozen)(load_cohort("phantom").images(112).pixels(np.arange(8)))
    np.save(file, features.astype(np.float32))
