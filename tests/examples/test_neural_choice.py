import re

import pytest

from examples import neural_choice


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::smtom.SmtomWarning")
def test_the_rule_is_learned_saved_loaded_inverted_and_amortized(tmp_path, capsys):
    neural_choice.main(tmp_path, agents=12, steps=3)
    shown = capsys.readouterr().out
    assert float(re.search(r"true rule: ([\d.]+)", shown)[1]) < 0.05  # Unfitted, it is about 0.3.
    loss = dict(re.findall(r"(\w+) +([\d.]+)$", shown, re.MULTILINE))
    assert float(loss["posterior"]) < float(loss["informed"])
    assert "bdi" in loss
    assert list(tmp_path.glob("weights-*.safetensors"))
