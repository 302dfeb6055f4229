"""Whether `fit` finds a rational agent's β, slip and cost of mud again, from simulated trips."""

import click
import pandas as pd

import smtom

TRUE = {"policy.beta": 2.0, "policy.slip": 0.1, "policy.costs.mud": 1.5}
WORLD = smtom.grid_world(
    "A.~.. \n .~~~. \n ..~.B",
    terrain={"~": "mud"},
    policy=smtom.Rational(beta=2.0, slip=0.1, costs={"mud": 1.5}),
)


@click.command(help=__doc__)
@click.option("--agents", default=15, help="With 32 trips each.")
@click.option("--seed", default=0)
def main(agents, seed):
    log = smtom.simulate(WORLD, agents=agents, seed=seed, splits=["test_new_agent"])
    start = WORLD.replace(policy=smtom.Rational(beta=1.0, slip=0.3, costs={"mud": 0.3}))
    found = smtom.fit(start, log["test_new_agent"]).estimates.set_index("parameter")
    print(found[["value", "low", "high"]].assign(true=pd.Series(TRUE)).round(3).to_string())


if __name__ == "__main__":
    main()
