# The public interface. `__init__.py` reads this list, and so do editors and type checkers.
from .amortized.networks.encoders import Encoders as Encoders
from .amortized.networks.wiring import BDIBottleneck as BDIBottleneck, Network as Network
from .amortized.recipes.base import Recipe as Recipe
from .amortized.recipes.online import OnlineRecipe as OnlineRecipe
from .amortized.runs.loading import load_run as load_run
from .amortized.runs.run import Run as Run
from .amortized.settings import Settings as Settings
from .amortized.training.loop import train as train
from .amortized.training.sweep import Job as Job, train_many as train_many
from .amortized.worlds.families import Worlds as Worlds
from .bdi.assumptions.base import parameter as parameter
from .bdi.assumptions.beliefs import (
    Beliefs as Beliefs,
    Catalogue as Catalogue,
    IndependentClosures as IndependentClosures,
)
from .bdi.assumptions.choice import (
    ChoiceRule as ChoiceRule,
    DistanceCost as DistanceCost,
    Proportional as Proportional,
    WithinCategory as WithinCategory,
)
from .bdi.assumptions.counting import shared_counts as shared_counts
from .bdi.assumptions.desires import (
    Desires as Desires,
    DirichletDesires as DirichletDesires,
    EqualDesires as EqualDesires,
)
from .bdi.assumptions.direct import Direct as Direct
from .bdi.assumptions.habits import CountedHabit as CountedHabit, DriftingDesires as DriftingDesires
from .bdi.assumptions.learned_routes import LearnedRoutes as LearnedRoutes
from .bdi.assumptions.logit.rule import Logit as Logit
from .bdi.assumptions.moments import (
    LiveMoment as LiveMoment,
    Moment as Moment,
    UniformMoment as UniformMoment,
)
from .bdi.assumptions.options import Options as Options
from .bdi.assumptions.policy import Policy as Policy
from .bdi.assumptions.route_planners import KShortest as KShortest, RoutePlanner as RoutePlanner
from .bdi.assumptions.schedules import Schedule as Schedule
from .bdi.assumptions.sight import (
    LineOfSight as LineOfSight,
    RadiusSight as RadiusSight,
    Sight as Sight,
)
from .bdi.assumptions.starts import HomeStart as HomeStart, NodeStart as NodeStart, Start as Start
from .bdi.assumptions.step_planners import StepPlanner as StepPlanner, Stepwise as Stepwise
from .bdi.characters import Character as Character
from .bdi.conditioned import conditioned as conditioned
from .bdi.days import simulate_days as simulate_days
from .bdi.facts import Earlier as Earlier
from .bdi.held_out import trips_before as trips_before
from .bdi.logs import Agent as Agent, Trips as Trips, without_last as without_last
from .bdi.maps.places import Places as Places
from .bdi.maps.streets import Streets as Streets
from .bdi.model import model as model
from .bdi.observer import Attribution as Attribution, Observer as Observer
from .bdi.presets.grid import grid_world as grid_world
from .bdi.presets.tasks import task_world as task_world
from .bdi.splits import simulate as simulate
from .bdi.tasks.beliefs import (
    ListedBeliefs as ListedBeliefs,
    SimplexBeliefs as SimplexBeliefs,
    TrueWorld as TrueWorld,
)
from .bdi.tasks.grid import Grid as Grid
from .bdi.tasks.rational import Rational as Rational
from .bdi.tasks.task import Task as Task
from .bdi.world import World as World
from .btom.counts import Markov as Markov, OwnCounts as OwnCounts, RouteCounts as RouteCounts
from .btom.fit.fitting import fit as fit
from .btom.fit.predictive import compare_worlds as compare_worlds, log_predictive as log_predictive
from .btom.posterior import Posterior as Posterior
from .btom.stimulus.mind import Mind as Mind
from .btom.stimulus.observed import Observed as Observed
from .btom.stimulus.observing import observe as observe
from .errors import (
    ImpossibleTripError as ImpossibleTripError,
    SmtomError as SmtomError,
    SmtomWarning as SmtomWarning,
    UnsupportedError as UnsupportedError,
)
from .evaluation.bound import btom_bound as btom_bound, score_run as score_run
from .evaluation.checking import check as check
from .evaluation.closure import Closure as Closure, closure as closure
from .evaluation.comparison import Comparison as Comparison, compare as compare
from .evaluation.corrected import Corrected as Corrected
from .evaluation.datasets import load_splits as load_splits, write_splits as write_splits
from .evaluation.days import DaysComparison as DaysComparison, compare_days as compare_days
from .evaluation.draws import (
    convergence as convergence,
    posterior_draws as posterior_draws,
    write_draws as write_draws,
)
from .evaluation.experiment import (
    Agreement as Agreement,
    Experiment as Experiment,
    Stimulus as Stimulus,
)
from .evaluation.floor import bottleneck_floor as bottleneck_floor
from .evaluation.held_out_worlds import compare_on_worlds as compare_on_worlds
from .evaluation.inference import infer as infer
from .evaluation.likes import likes as likes
from .evaluation.next_place import where_next as where_next
from .evaluation.whatif import whatif as whatif
from .evaluation.world_check import check_world as check_world
from .io.logs.file import log_frame as log_frame, read_log as read_log, write_log as write_log
from .io.logs.stream import watch as watch
from .io.logs.watch import Watcher as Watcher
from .io.places.file import places_frame as places_frame
from .io.traces.importing import Imported as Imported, import_traces as import_traces
from .io.traces.matching import match_traces as match_traces
from .io.worlds.file import load_world as load_world, save_world as save_world
from .io.worlds.init import init_world as init_world
from .io.worlds.visits import world_of_visits as world_of_visits
from .plugins import load_plugin as load_plugin
from .report.bound import report_bound as report_bound
from .report.closure import report_closure as report_closure
from .report.comparison import report_comparison as report_comparison
from .report.days import report_days as report_days
from .report.experiment import report_experiment as report_experiment
from .report.imported import report_import as report_import
from .report.inference import report_inference as report_inference
from .report.plots import (
    plot_beliefs as plot_beliefs,
    plot_trip as plot_trip,
    show_world as show_world,
)
from .report.stimuli import (
    animate as animate,
    plot_ratings as plot_ratings,
    plot_stimulus as plot_stimulus,
)
from .report.whatif import write_whatif as write_whatif
from .reproduce.plan import Plan as Plan
from .reproduce.runner import estimate as estimate, reproduce as reproduce
from .workers import Workers as Workers
