import copy

import pytest
import torch
from helpers import settings_for
from torch import nn

import adv_anfis
from adv_anfis.models.regularizers import imbalance, vagueness


def test_it_is_the_head_of_the_command_line():
    (settings,) = settings_for("head=anfis", "head.rules=5", "head.membership=bell")
    ours, theirs = adv_anfis.ANFIS(8, 3, rules=5, membership="bell"), settings.head.build(8, 3)
    theirs.load_state_dict(ours.state_dict())
    features = torch.randn(16, 8)
    assert torch.equal(ours(features), theirs(features))
    firing = theirs.premises(features)
    expected = settings.head.balance * imbalance(firing) + settings.head.sharpness * vagueness(firing)
    assert torch.allclose(ours.penalty(), expected)
    assert torch.equal(copy.deepcopy(ours).eval()(features), ours.eval()(features))


def test_it_stays_in_float32_under_autocast_and_names_mistakes():
    network = nn.Sequential(nn.Linear(4, 8), head := adv_anfis.ANFIS(8, 3))
    with pytest.raises(adv_anfis.UserError, match="call the network first"):
        head.penalty()
    with torch.autocast("cpu", torch.bfloat16):
        assert network(torch.randn(16, 4)).dtype == torch.float32
    head.penalty().backward()
    assert network[0].weight.grad.any()
    with pytest.raises(adv_anfis.UserError, match="sharpness"):
        adv_anfis.ANFIS(8, 3, sharpnes=1)


def test_a_network_with_it_inside_gets_the_attacks_on_rules_and_prints_a_table():
    class Mine(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden, self.out = nn.Linear(16, 8), adv_anfis.ANFIS(8, 3, rules=1)

        def forward(self, images):
            return self.out(self.hidden(images.flatten(1)))

    model, images = Mine().eval(), torch.rand(10, 1, 4, 4)
    result = adv_anfis.evaluate(model, images, model(images).argmax(1), {"steering": {}}, 0.9, escalate=False)
    assert (result.rules.effective_rules, result.rules.frozen_changes) == (1, 0)
    header, steering, _, rules, collapse = repr(result).splitlines()
    assert header.split() == ["attack", "ε", "images", "clean", "adversarial", "ratio", "checks"]
    assert steering.split()[:4] == ["steering", "0.9", "10", "100.0%"]
    assert "changes 0.0% of the answers" in rules
    assert "collapsed" in collapse
