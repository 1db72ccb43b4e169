"""Profiles one training loop after the other, each into a recording of its name."""

import copy
import time

import laptime
import torch
from torch import nn
from torch.utils.data import DataLoader

torch.set_num_threads(1)
BATCH = torch.ones(8, 16)
FORWARD_S, BACKWARD_S, UPDATE_S = 0.02, 0.04, 0.01


def perceptron():
    return nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))


class Wait(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        time.sleep(FORWARD_S)
        return x.clone()

    @staticmethod
    def backward(_context, gradient):
        time.sleep(BACKWARD_S)
        return gradient


class SlowDescent(torch.optim.SGD):
    @torch.no_grad()
    def step(self, closure=None):
        loss = super().step(closure)
        time.sleep(UPDATE_S)
        return loss


def closure():
    optimizer = SlowDescent(model.parameters())

    def passes():
        optimizer.zero_grad()
        with torch.profiler.record_function("the program's own range"):
            Wait.apply(model(BATCH)).sum().backward()

    for _ in range(3):
        optimizer.step(passes)


def lbfgs():
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3, max_eval=9, tolerance_grad=0, tolerance_change=0)

    def passes():
        optimizer.zero_grad()
        loss = Wait.apply(model(BATCH)).sin().sum()
        loss.backward()
        return loss

    optimizer.step(passes)


def train(steps, loss=lambda: model(BATCH).sum()):
    for _ in range(steps):
        loss().backward()
        descent.step()
        descent.zero_grad()


@torch.no_grad()
def validate(batches):
    for _ in range(batches):
        model(BATCH).argmax(1)


def plain():
    train(8)


def validation():
    for _ in range(2):
        train(4)
        validate(5)


def validation_with_gradients():
    for _ in range(2):
        train(4)
        for _ in range(5):
            model(BATCH)


def validation_after_each_step():
    for _ in range(4):
        train(1)
        validate(1)


def validation_before_and_after_each_step():
    validate(1)
    validation_after_each_step()


def validation_of_a_copy():
    for _ in range(2):
        for batch in DataLoader(torch.ones(32, 16), 8):
            train(1, lambda: model(batch).sum())  # noqa: B023
        with torch.inference_mode():
            for batch in DataLoader(torch.ones(20, 16), 8):
                teacher(batch)


def distillation():
    for _ in range(2):
        train(4, lambda: (teacher(BATCH) - model(BATCH)).square().sum())
        validate(5)


def pseudo_labels():
    train(6, lambda: (torch.no_grad()(model)(BATCH) - model(BATCH)).square().sum())


def validation_before_every_other_step():
    for _ in range(3):
        validate(3)
        train(2)


def validation_amid_accumulation():
    for batch in range(18):
        Wait.apply(model(BATCH)).sum().backward()
        if batch % 3 == 2:
            descent.step()
        if batch in (6, 13):
            validate(3)


def validation_before_the_update():
    for step in range(8):
        model(BATCH).sum().backward()
        if step in (2, 5):
            validate(3)
        descent.step()


def accuracy_before_each_update():
    for _ in range(6):
        model(BATCH).sum().backward()
        validate(1)
        descent.step()
    validate(1)


def line_search():
    for trials in (1, 3, 2, 5, 4, 1):
        model(BATCH).sum().backward()
        validate(trials)
        descent.step()


def adversarial():
    critic = nn.Linear(4, 1)
    critics = torch.optim.SGD(critic.parameters())
    for _ in range(4):
        train(1, lambda: critic(model(BATCH)).sum())
        critic(torch.ones(4)).sum().backward()
        critic(torch.no_grad()(model)(BATCH)).sum().backward()
        critic(torch.zeros(4)).sum().backward()
        critics.step()


def clipping():
    model(BATCH).sum().backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    time.sleep(UPDATE_S)
    descent.step()


def slow_start():
    train(1, lambda: model(BATCH).sum() + (time.sleep(1) or 0))
    train(5)


def marked_steps():
    with torch.profiler.profile(schedule=torch.profiler.schedule(wait=0, warmup=0, active=99)) as profiler:
        for step in range(8):
            train(1)
            profiler.step()
            if step == 3:
                validate(5)
    profiler.export_chrome_trace("marked_steps.json")


LOOPS = [closure, lbfgs, plain, validation, validation_with_gradients, validation_after_each_step]
LOOPS += [validation_of_a_copy, distillation, pseudo_labels, clipping, slow_start]
LOOPS += [validation_before_every_other_step, validation_before_and_after_each_step, adversarial]
LOOPS += [validation_amid_accumulation, validation_before_the_update, accuracy_before_each_update, line_search]
for loop in LOOPS:
    model = perceptron()
    teacher = copy.deepcopy(model).requires_grad_(False)
    descent = torch.optim.SGD(model.parameters())
    with laptime.record(f"{loop.__name__}.lap", profile=True):
        loop()
marked_steps()
