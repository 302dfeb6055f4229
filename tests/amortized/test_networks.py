import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score
from torch import nn

from smtom import Posterior, Run, Settings, SmtomError, simulate
from smtom.amortized.networks.batches import Batch, Contexts, Prefixes, Targets
from smtom.amortized.networks.features import Logs, online_batch
from smtom.amortized.networks.layers import gated_sum
from smtom.amortized.networks.mind import as_mind
from smtom.amortized.networks.wiring import Output
from smtom.amortized.recipes.online import OnlineRecipe
from smtom.amortized.recipes.paper import Paper
from smtom.amortized.recipes.transformer import Transformer, _dropout, sinusoids
from smtom.amortized.runs.run import new_network
from smtom.amortized.training.muon import MuonAdamW
from smtom.bdi.logs import Labels, Trips
from smtom.bdi.simulate import draw
from smtom.btom.oracle import oracle
from smtom.randomness import seeded
from smtom.stats.metrics import kl

MODELS = ["bdi", "aux", "context", "goal", "bdi-no-desire", "bdi-no-belief"]


def recipe_for(world, settings):
    if settings.recipe == "online":
        return OnlineRecipe(world, settings)
    return Paper(world, settings, *simulate(world, agents=4, splits=["train", "val"]).values())


@pytest.fixture(scope="module")
def paper(world):
    return recipe_for(world, Settings.choose(recipe="paper"))


@pytest.mark.parametrize(
    ("recipe", "head"), [("online", "rule"), ("online", "learned"), ("paper", None)]
)
@pytest.mark.parametrize("model", ["bdi", "aux"])
def test_history_reaches_a_bottlenecks_goal_only_through_its_channels(world, model, recipe, head):
    run = Run(None, new_network(world, Settings.choose(model, recipe, head=head)).eval(), [])
    trips, other = (agent.trips for agent in draw(world, 2, [6]).log(world))
    other.paths[-1], other.goals[-1] = trips.paths[-1], trips.goals[-1]
    mine, theirs = (run.read(t, t.seen([0.5])) for t in (trips, other))
    assert np.abs(mine.goal()[-1] - theirs.goal()[-1]).max() > 1e-4
    if model == "aux":
        with pytest.raises(SmtomError, match="'aux' has no belief channel"):
            theirs.goal(belief=mine.belief)
    else:
        edited = theirs.goal(desire=mine.desire, belief=mine.belief)
        np.testing.assert_allclose(edited[-1], mine.goal()[-1], atol=1e-6)


def first_log(batch):
    """The routes and goals of a batch's first agent, padded further. Its last trip is a prefix."""
    prefixes, history = batch
    routes = np.full((history.goal.shape[1], history.route.shape[2] + 9), -1)
    routes[:-1, : history.route.shape[2]] = history.route[0, 1:]
    routes[-1, : prefixes.nodes.shape[1]] = prefixes.nodes[len(routes) - 1]
    return routes, np.append(history.goal[0, 1:], -1)


@pytest.mark.parametrize("recipe", ["online", "paper"])
@pytest.mark.usefixtures("short_training")
def test_padding_and_batch_mates_change_no_prediction(world, recipe):
    settings = Settings.choose("bdi", recipe)
    network = new_network(world, settings).eval()
    batch, _ = recipe_for(world, settings).batch(0)
    prefixes, history = batch

    def wider(nodes):
        return nn.functional.pad(nodes, (0, 9), value=-1)

    if recipe == "online":
        count = history.goal.shape[1]
        logs = Logs(*(part[None] for part in first_log(batch)), history.opens[0].numpy(), {}, None)
        own, fewer = online_batch(world, logs, prefixes.seen[:count].numpy())
    else:
        count, fewer = 2, Contexts(wider(history.routes), history.random[:2], history.recent[:2])
        own = Prefixes(wider(prefixes.nodes[:2]), wider(prefixes.edges[:2]), prefixes.seen[:2])
    for together, alone in zip(network(batch), network(Batch(own, fewer)), strict=True):
        torch.testing.assert_close(together[:count], alone, atol=1e-4, rtol=0)


def test_a_cut_sees_nothing_of_longer_cuts(run, world):
    trips = draw(world, 1, [8]).log(world)[0].trips
    several, one = run(trips, trips.seen([1, 0.3, 0.7])), run(trips, trips.seen([0.3]))
    np.testing.assert_allclose(several.goal[:, 1], one.goal[:, 0], atol=1e-5)


@pytest.mark.parametrize("recipe", ["online", "paper"])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.usefixtures("short_training")
def test_every_weight_is_trained_and_the_goal_loss_reaches_the_channels(
    world, paper, model, recipe
):
    settings = Settings.choose(model, recipe)
    network, data = (
        new_network(world, settings),
        paper if recipe == "paper" else OnlineRecipe(world, settings),
    )
    batch, targets = data.batch(0)
    losses = data.objective(network, batch, targets)
    losses.get("choice", losses["goal"]).backward(retain_graph=True)
    heads = {
        name: getattr(network, f"{name}_head") for name in losses.keys() & {"desire", "belief"}
    }
    reached = {name for name, head in heads.items() if next(head.parameters()).grad is not None}
    assert reached == set(network.channels())
    sum(losses.values()).backward()
    assert all(w.grad.isfinite().all() and w.grad.any() for w in network.parameters())


@pytest.mark.usefixtures("short_training")
def test_without_desire_the_prefix_learns_only_beside_the_networks_own_choice(world):
    """Beside the true mind's, it would not learn what the start says of the desire."""
    settings = Settings.choose(model="bdi-no-desire")
    network, data = new_network(world, settings), OnlineRecipe(world, settings)
    losses = data.objective(network, *data.batch(0))
    goal = losses.pop("goal")
    sum(losses.values()).backward(retain_graph=True)
    assert network.goal_head.evidence.weight.grad is None
    goal.backward()
    assert network.goal_head.evidence.weight.grad.any()


def test_an_online_network_nears_the_posterior(run, world):
    untrained, gaps = Run(None, new_network(world, run.settings).eval(), []), []
    for trips, _ in draw(world, 10, [4, 4, 4], seed=9).log(world):
        exact, *learned = (
            o(trips, trips.seen([0.5])).goal for o in (Posterior(world, 200), untrained, run)
        )
        gaps.append([kl(exact, goal).mean() for goal in learned])
    before, after = np.mean(gaps, axis=0)
    assert after < min(0.06, before / 10)


def test_the_expected_goal_is_the_oracles_and_the_mean_of_the_sampled_one(world):
    recipe = OnlineRecipe(world, Settings.choose(steps=12))
    batches = [recipe.batch(step) for step in range(12)]
    (prefixes, _), targets = batches[0]
    path = prefixes.nodes[0][prefixes.nodes[0] >= 0].numpy()
    trips = Trips(0, [path], *np.array([[-1], [1], [0], [0]]))
    labels = Labels(targets.desire[:1].numpy(), targets.belief[:1].numpy())
    exact = oracle(world, trips, prefixes.seen[:1].numpy(), labels).goal
    np.testing.assert_allclose(targets.goal_probs[:1], exact, atol=1e-5)
    # Each cut is from its own slice of the moments, so only their mean is unbiased.
    probs = torch.cat([targets.goal_probs.mean(1) for _, targets in batches])
    goals = torch.cat([targets.goal for _, targets in batches])
    assert (probs.mean(0) - goals.bincount() / len(goals)).abs().max() < 0.01
    assert OnlineRecipe(world, Settings.choose(sampled_goals=True)).batch(0)[1].choice is None


def test_a_tiny_chance_of_closure_is_not_rounded_to_zero(world):
    network = new_network(world, Settings.choose(encoder="counts")).eval()
    nn.init.zeros_(network.belief_head.weight)
    nn.init.constant_(network.belief_head.bias, 40.0)
    trips = draw(world, 1, [2]).log(world)[0].trips
    np.testing.assert_allclose(Run(None, network, [])(trips, trips.seen([1])).closed, np.exp(-40))


def test_the_gated_sum_equals_its_recurrence():
    keep, values = torch.rand(2, 2, 11, 3)
    state, found = 0.0, gated_sum(keep, values)
    for trip in range(11):
        state = keep[:, trip] * state + values[:, trip]
        torch.testing.assert_close(found[:, trip], state)


@pytest.mark.parametrize("shape", [(8, 12), (8, 16), (40, 8)])
def test_muon_equals_torchs(shape):
    with seeded(0):
        ours, theirs = (nn.Parameter(torch.zeros(shape)) for _ in range(2))
        gradients = torch.randn(3, *shape)
    optimisers = (
        MuonAdamW([{"params": [ours], "muon": True}], 0.1, weight_decay=0.01),
        torch.optim.Muon([theirs], 0.1, 0.01, 0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for gradient in gradients:
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours, theirs, atol=0.005, rtol=0)  # Torch's rounds to bfloat16.


def test_transformer_equals_torchs():
    ours = Transformer().eval()
    for weight in ours.parameters():
        weight.data += torch.randn_like(weight) / 20
    layer = nn.TransformerEncoderLayer(64, 4, 256, batch_first=True, norm_first=True)
    theirs = nn.TransformerEncoder(layer, 3, nn.LayerNorm(64), enable_nested_tensor=False).eval()
    theirs.load_state_dict(ours.state_dict())
    tokens = torch.randn(2, 9, 64)
    expected = theirs((tokens + sinusoids(torch.arange(9)))[1:, :5]).mean(1)
    torch.testing.assert_close(ours(tokens, torch.tensor([9, 5]))[1:], expected, atol=1e-4, rtol=0)


def test_dropout_drops_a_tenth_in_every_position():
    with seeded(0):
        kept = _dropout(torch.ones(200_000, 4), True)
    assert (kept == 0).float().mean(0).tolist() == pytest.approx([0.1] * 4, abs=0.003)
    assert float(kept.mean()) == pytest.approx(1, abs=0.002)


def test_paper_contexts(world, paper):
    trips = paper.train[0].trips
    _, contexts = Paper.ask(world, trips, trips.seen([1]), 0)
    assert contexts.recent[[0, 2, 20]].tolist() == [
        [1, 2, 3, 4, 5],
        [0, 1, 0, 1, 0],
        [15, 16, 17, 18, 19],
    ]
    assert all(len(set(row) - {trip}) == 10 for trip, row in enumerate(contexts.random.tolist()))


def test_a_paper_epoch_shows_each_trip_once_with_uniform_contexts(paper):
    assert sorted(map(tuple, paper._order(3))) == [(a, t) for a in range(4) for t in range(51)]
    batch, targets = paper.batch(0)
    assert len(targets.goal) == 32
    assert all(len(set(row)) == 10 for row in batch.history.random.tolist())
    assert paper.schedule(0) == 1
    assert paper.schedule(paper.steps - 1) == pytest.approx(0.1, abs=1e-3)


@pytest.mark.parametrize(
    ("loss", "weight", "power"),
    [("proper", 1, 0), ("weighted", 5, 0), ("balanced", 3, 0), ("focal", 3, 2)],
)
def test_belief_losses(world, loss, weight, power):
    belief, logits = torch.tensor([[1.0, 1, 1, 0]]), torch.tensor([[2.0, -1, 0.5, 0.3]])
    targets = Targets(torch.tensor([0]), belief, belief, torch.tensor([True]), torch.ones(1))
    found = OnlineRecipe(world, Settings.choose(loss=loss)).losses(
        Output(logits[None], None, logits), targets
    )
    q = torch.where(belief > 0, logits.sigmoid(), 1 - logits.sigmoid())
    expected = 5 * (-torch.tensor([1, 1, 1, weight]) * (1 - q) ** power * q.log()).mean()
    assert found["belief"].item() == pytest.approx(expected.item(), rel=1e-5)


def test_the_loss_weight_is_undone_in_attributions(world):
    network = new_network(world, Settings.choose(recipe="paper")).eval()
    network.closed_weight.fill_(5)
    nn.init.zeros_(network.belief_head.weight)
    trips = draw(world, 1, [2]).log(world)[0].trips
    reading = Run(None, network, []).read(trips, trips.seen([1]))
    assert reading.belief == pytest.approx(0.5)
    assert reading.closed == pytest.approx(1 / 6)
    assert as_mind(None, torch.tensor([-200.0]), None).belief > 0


def test_validation_scores_match_the_library(world, paper):
    run = Run(None, new_network(world, paper.settings).eval(), [])
    with torch.no_grad():
        found = paper.validate(run.network, 0)
    readings = [run.read(trips, trips.seen([1])) for trips, _ in paper.val]
    called = np.vstack([reading.belief for reading in readings]) <= 0.5
    closed = np.vstack([labels.belief for _, labels in paper.val]) == 0
    gaps = [kl(a.labels.desire, r.desire) for a, r in zip(paper.val, readings, strict=True)]
    assert found["val_closed_f1"] == pytest.approx(f1_score(closed.ravel(), called.ravel()))
    assert found["val_desire_kl"] == pytest.approx(np.mean(gaps), rel=1e-4)
