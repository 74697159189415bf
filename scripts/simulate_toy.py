"""Simulate one sample of the toy cohort."""

from flowmap_pipeline.runner.job import Output, run
from flowmap_pipeline.stages.simulate_toy import toy_sample


def main(number: int, condition: str, seed: int, out: Output) -> None:
    toy_sample(number, treated=condition == "treated", seed=seed).write_h5ad(out)


if __name__ == "__main__":
    run(main)
