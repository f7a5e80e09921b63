from . import plots as plots
from .cfbi.added_terms import Term as Term
from .core.messages import InputError as InputError
from .core.records import Check as Check
from .evaluate.backtest import backtest as backtest
from .evaluate.monitor import Monitoring as Monitoring
from .evaluate.recommendation import Recommendation as Recommendation
from .evaluate.result import Evaluation as Evaluation
from .evaluate.run import check as check
from .evaluate.run import demo as demo
from .evaluate.run import evaluate as evaluate
from .evaluate.segments import Segments as Segments
from .evaluate.segments import evaluate_segments as evaluate_segments
from .evaluate.spec import evaluate_spec as evaluate_spec
from .learn.estimator import RejectInference as RejectInference
from .loading import load as load
from .log.decision_log import DecisionLog as DecisionLog
from .methods.registry import default_priors as default_priors
from .ope.result import OpeResult as OpeResult
from .ope.run import ope as ope
from .outcomes.fit import Fit as Fit
from .simulate.logs import deal as deal
from .simulate.logs import simulate_log as simulate_log
from .tables.options import ReadOptions as ReadOptions
from .tables.read import read_table as read_table
from .tables.stack import read_stacked as read_stacked

__version__: str
