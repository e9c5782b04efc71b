"""A race between many short searches, in which steps go to those that are nearest to breaking their image.

A lane's score is the margin left, as a share of its image's clean margin. A round takes lanes in slices, lowest score
first, for as long as images break. It leaves out those whose score is beyond what steps have been seen to gain.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from adv_anfis.accelerate.goals import MISCLASSIFY, TOWARD, split_scores
from adv_anfis.accelerate.network import Network
from adv_anfis.attacks.searches.base import Ball
from adv_anfis.attacks.searches.lanes import Lanes, Way, climb
from adv_anfis.attacks.searches.squares import Squares

MOST_TARGETS, DONORS = 9, 16
# Fewer lanes than the first take hardly less time; more than the second only take more memory.
SMALLEST_SLICE, LARGEST_SLICE = 12, 256
# The first step, in ε: to cross the ball, to polish a point, and to finish one
LARGE, MEDIUM, SMALL = 1.5, 0.5, 0.25
# A score up to this is always within reach.
NEAR = 0.1
# The share of a finalist's pixels that is drawn anew
SHAKEN = 0.2
# The scores that take part in a final, and the tries that each gets in a turn
FINALS = ((NEAR / 2, 1), (NEAR / 5, 4))
# Queries, and lanes in a slice for each standing image
BLIND_ROUNDS = ((100, 1.0), (500, 0.25), (2500, 0.04))


class Race:
    """The first way is the model's plain gradient."""

    def __init__(self, ways: list[Way], exact: Network, images: Tensor, labels: Tensor, ball: Ball) -> None:
        self.ways, self.exact, self.images, self.labels, self.ball = ways, exact, images, labels, ball
        self.network = ways[0].network
        own, self.other_logits = split_scores(exact(images), labels)
        self.clean_margins = (own - self.other_logits.amax(1)).clamp(min=1e-30)
        # For each image, the best point so far, and its margin in float32
        self.points, self.margins = images.clone(), self.clean_margins.clone()
        # The rows broken so far, the hardest last
        self.fallen: list[int] = []

    def run(self) -> Tensor:
        """Each image's best point."""
        lanes, gain = self._round(self._heats(), 1.0, torch.inf, partial(self._climb, steps=25))
        # A way that has only served to get somewhere hands over to the plain gradient.
        lasts = torch.tensor([way.lasts for way in self.ways], device=self.images.device)
        lanes, reach = replace(lanes, ways=lanes.ways * lasts[lanes.ways]), max(NEAR, gain)
        finalists = [self._round(lanes, 0.25, reach, partial(self._climb, steps=60))[0]]
        finalists += [self._round(lanes, 0.25, reach, self._afresh)[0] for _ in self._while_breaking(patience=2)]
        lanes = Lanes.joined(*finalists)
        for reach, copies in FINALS:
            for _ in self._while_breaking(patience=3):
                shaken = self._round(lanes, 0.06, reach, partial(self._shaken, copies=copies))[0]
                lanes = Lanes.joined(lanes, shaken).best_of_each_image()
        reach = torch.inf
        # Noise would drown the small differences in margin that Square goes by.
        for queries, share in () if self.network.is_random else BLIND_ROUNDS:
            run = partial(self._blindly, queries=queries)
            reach = 2 * max(self._round(self._leaders(), share, reach, run)[1] for _ in self._while_breaking())
        self.ways = [self.ways[0]._replace(network=self.exact)]
        self._round(self._leaders(), 0.04, NEAR / 2, partial(self._climb, steps=40, size=SMALL))
        return self.points

    def _heats(self) -> Lanes:
        """A few steps on every lane: toward any class, toward each likely one, and from what broke other images."""
        leaders, ways = self._leaders(), list(enumerate(self.ways))
        untargeted = self._climb(Lanes.joined(*(leaders.on_way(number) for number, _ in ways)), 12)
        targets = self.other_logits[leaders.rows].topk(min(MOST_TARGETS, self.other_logits.shape[1] - 1)).indices
        aimed = (leaders.toward(column).on_way(number) for number, way in ways if way.lasts for column in targets.T)
        return Lanes.joined(untargeted, self._climb(Lanes.joined(*aimed), 6), self._climb(self._borrowed(), 6))

    def _round(self, lanes: Lanes, share: float, reach: float, run: Callable[[Lanes], Lanes]) -> tuple[Lanes, float]:
        """The lanes that were run, and the most that they lowered an image's score."""
        size = max(SMALLEST_SLICE, round(share * int(self._standing.sum())))
        waiting, done = lanes[self._scores(lanes).argsort(stable=True)], [lanes[:0]]
        before, gain = self.margins.clamp(min=0), 0.0
        while len(waiting := waiting[self._standing[waiting.rows]]):
            count, fallen = min(size, int((self._scores(waiting) <= max(reach, 2 * gain)).sum())), len(self.fallen)
            done += [run(waiting[:count])] if count else []
            waiting = waiting[count:]
            gain = float(((before - self.margins.clamp(min=0)) / self.clean_margins).max())
            if len(self.fallen) == fallen:
                break
        return Lanes.joined(*done), gain

    def _while_breaking(self, patience: int = 1) -> Iterator[None]:
        """Goes on until this many turns in a row have broken nothing."""
        idle = 0
        while idle < patience:
            fallen = len(self.fallen)
            yield
            idle = 0 if len(self.fallen) > fallen else idle + 1

    @property
    def _standing(self) -> Tensor:
        return self.margins >= -self.exact.slack

    def _scores(self, lanes: Lanes) -> Tensor:
        return lanes.margins / self.clean_margins[lanes.rows]

    def _leaders(self) -> Lanes:
        """For each standing image, a plain lane at its best point."""
        rows = self._standing.nonzero()[:, 0]
        classes = self.labels[rows, None].expand(-1, 2)
        return Lanes(rows, classes, torch.zeros_like(rows), self.points[rows], self.margins[rows])

    def _at(self, lanes: Lanes, points: Tensor) -> Lanes:
        return replace(lanes, points=points, margins=self.network.score(TOWARD, points, lanes.classes)[1])

    def _note(self, lanes: Lanes) -> Lanes:
        """Keep each image's best lane, if float32 agrees that it is the best point so far."""
        leaders = lanes.best_of_each_image()
        if len(leaders := leaders[leaders.margins < self.margins[leaders.rows] + self.network.slack]):
            margins = self.exact.score(MISCLASSIFY, leaders.points, self.labels[leaders.rows])[1].nan_to_num(-torch.inf)
            better = replace(leaders, margins=margins)[margins < self.margins[leaders.rows]]
            was_standing = self._standing[better.rows]
            self.points[better.rows], self.margins[better.rows] = better.points, better.margins
            self.fallen += better.rows[was_standing & ~self._standing[better.rows]].tolist()
        return lanes

    def _climb(self, lanes: Lanes, steps: int, size: float = LARGE) -> Lanes:
        done = [lanes[:0]]
        for number, way in enumerate(self.ways):
            for part in lanes[lanes.ways == number].split(max(LARGEST_SLICE, len(self.images))):
                if len(part := part[self._standing[part.rows]]):
                    part = climb(way, part, self.images, self.ball, steps, size)
                    done.append(self._note(part if way.is_faithful else self._at(part, part.points)))
        return Lanes.joined(*done)

    def _random_points(self, lanes: Lanes) -> Tensor:
        noise = self.ball.eps * self.ball.norm.steepest(torch.randn_like(lanes.points))
        return (self.images[lanes.rows] + noise).clamp(0, 1)

    def _afresh(self, lanes: Lanes) -> Lanes:
        return self._climb(replace(lanes, points=self._random_points(lanes)), 50)

    def _shaken(self, lanes: Lanes, copies: int) -> Lanes:
        """Near the boundary, a better optimum tends to lie beside the best one so far, where fresh starts miss it."""
        lanes = Lanes.joined(*[lanes] * copies)
        points = torch.where(torch.rand_like(lanes.points) < SHAKEN, self._random_points(lanes), lanes.points)
        return self._climb(replace(lanes, points=self.ball.project(points, self.images[lanes.rows])), 80, MEDIUM)

    def _borrowed(self) -> Lanes:
        """For each standing image, the best start among the changes that broke the hardest images so far."""
        leaders = self._leaders()
        best, images = leaders[:0], self.images[leaders.rows]
        for donor in self.fallen[-DONORS:] if len(leaders) else []:
            tried = self._at(leaders, (images + self.points[donor] - self.images[donor]).clamp(0, 1))
            best = Lanes.joined(best, tried).best_of_each_image()
        return best

    def _blindly(self, lanes: Lanes, queries: int) -> Lanes:
        """Square, then a few steps from its best point, where a gradient that was hidden near the image may show."""
        squares = Squares(queries, rescale_schedule=True)
        found = squares(self.network, self.images[lanes.rows], self.labels[lanes.rows], self.ball, 0)
        return self._climb(self._note(self._at(lanes, found.images)), 15, MEDIUM)
