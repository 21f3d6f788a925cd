"""Peak memory of generation at one size and at ten times that, from a run's finished generators.

python -m benchmarks.generation_memory DATA --out RUN [--images 1000]
"""

import argparse

from benchmarks.watching import watch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000)
    arguments, others = parser.parse_known_args()
    for images in arguments.images, 10 * arguments.images:
        seconds, peak = watch("generate", *others, "--set", f"synth.images={images}")
        print(f"{images} images: {seconds:.0f} s, {peak / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
