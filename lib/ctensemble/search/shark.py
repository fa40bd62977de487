"""Shark smell optimisation: a forward move along the gradient, then a rotation round where it ends."""

import numpy as np

from ctensemble.search.budget import Moves, first_generation

SHARKS, ROTATIONS = 4, 2
PULL, INERTIA, SPEED_LIMIT = 0.9, 0.1, 4.0  # eta, alpha and beta
FIRST_REACH = 0.5


def shark(dimensions: int, budget: int, random: np.random.Generator) -> Moves:
    """The gradient is estimated from one probe in a random direction. Each shark's reach, which scales its probe,
    its move and its rotation, grows after a success and shrinks after a failure."""
    positions, costs = yield from first_generation(dimensions, budget, SHARKS, random)
    velocities, reaches = np.full(positions.shape, FIRST_REACH), np.full(len(costs), FIRST_REACH)
    while True:
        for index in np.argsort(costs):
            here, reach = positions[index].copy(), reaches[index]
            direction = random.standard_normal(dimensions)
            probe = (here + reach / 2 * direction).clip(-1, 1)
            probed = yield probe
            downhill = reach * direction * np.sign(costs[index] - probed)
            velocity = PULL * random.random() * downhill + INERTIA * random.random() * velocities[index]
            limit = SPEED_LIMIT * np.linalg.norm(velocities[index])
            if 0 < limit < (speed := np.linalg.norm(velocity)):
                velocity *= limit / speed
            velocities[index] = velocity
            forward = (here + velocity).clip(-1, 1)
            turns = random.uniform(-1, 1, (ROTATIONS, dimensions)) * min(1, 2 * reach)
            tried = [(probed, probe)]
            for position in forward, *(forward + turns * forward).clip(-1, 1):
                tried.append(((yield position), position))
            cost, position = min(tried, key=lambda pair: pair[0])
            reaches[index] = min(1.0, reach * (1.3 if cost < costs[index] else 0.7))
            if cost <= costs[index]:
                positions[index], costs[index] = position, cost
