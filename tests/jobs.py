from dataclasses import dataclass

from coalray.gan.job import GeneratorJob


def with_hook(job, hook):
    """The job, calling `hook(training, step)` before each step. It travels to Ray by value."""

    @dataclass(frozen=True)
    class Hooked(GeneratorJob):
        def prepare(self, distributed):
            training = GeneratorJob.prepare(self, distributed)
            take = training.step
            training.step = lambda step: (hook(training, step), take(step))[1]
            return training

    return Hooked(**vars(job))


def collapse(training):
    """From now on it draws one image, whatever the latent."""
    training.generator.synthesis.blocks[-1].to_image.weight.data.zero_()
