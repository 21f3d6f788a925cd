from dataclasses import dataclass

from coalray.gan.job import GeneratorJob


def with_hook(job, hook):
    """The job, calling `hook(training, step)` before each step. It travels to Ray by value."""

    @dataclass(frozen=True)
    class Hooked(GeneratorJob):
        def prepare(self, replica):
            training = GeneratorJob.prepare(self, replica)
            take = training.step
            training.step = lambda step: (hook(training, step), take(step))[1]
            return training

    return Hooked(**vars(job))
