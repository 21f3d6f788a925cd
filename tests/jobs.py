from dataclasses import dataclass

from coalray.gan.job import GeneratorJob


def with_hook(job, hook):
    """Return the job, calling `hook(training, step)` before each step.

    The class is local so that Ray pickles it by value, since workers cannot import the tests.
    """

    @dataclass(frozen=True)
    class Hooked(GeneratorJob):
        def prepare(self, distributed):
            training = GeneratorJob.prepare(self, distributed)
            take_step = training.step

            def hooked_step(step, steps):
                hook(training, step)
                return take_step(step, steps)

            training.step = hooked_step
            return training

    return Hooked(**vars(job))


def collapse(training):
    """Make a StyleGAN-DSAD draw one image, whatever the latent."""
    training.generator.synthesis.blocks[-1].to_image.weight.data.zero_()
