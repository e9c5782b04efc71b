"""Does a neuro-fuzzy (ANFIS) head make a CNN more robust to adversarial attack?"""

lazy from adv_anfis.data.api import load_data
lazy from adv_anfis.evaluation.api import Result, evaluate
lazy from adv_anfis.models.standalone import ANFIS
lazy from adv_anfis.models.weights import load_model
lazy from adv_anfis.results.rows import load_results
lazy from adv_anfis.support.errors import UserError

__all__ = ["ANFIS", "Result", "UserError", "evaluate", "load_data", "load_model", "load_results"]
