"""The recipe's network with a painter and a teacher of a few lines."""

from functools import partial

import numpy as np

from ctensemble import Member, Schedule, train_detectors
from ctensemble.recipe import load_recipe
from factories import defined_in

NOTEBOOK = defined_in("best", recipe=load_recipe("best", "demo"))


def square(picture, lungs, random):
    where = np.zeros(picture.shape, bool)
    where[100:160, 60:120] = True
    return picture + where * random.uniform(40, 90), where


def mean_difference(patches):
    ill = patches.take((patches.lesion > 0.5) & (patches.ill | patches.painted), 500)
    return ill.mean(0) - patches.take(patches.masked & (patches.lesion == 0), 500).mean(0), 0.0


def detector(teach=mean_difference):
    return Member("tiny_a", partial(NOTEBOOK["build"], "tiny_a"), Schedule(teach))


def detector_outputs(cohort, splits):
    return train_detectors([detector()], cohort, splits, square, 8)[0].results[0][1]
