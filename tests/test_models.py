import json
from pathlib import Path

import pytest
import torch

from lesionkit.errors import UserError
from lesionkit.models import build, find_model, save_model

FORMAT_1 = json.loads(Path(__file__).with_name("format_1.json").read_text())


@pytest.mark.parametrize("bundle", FORMAT_1)
def test_what_format_1_stored_still_opens(tmp_path, bundle):
    """If this fails, users' models no longer load. Write a migration, and leave format_1.json as it is."""
    stored = FORMAT_1[bundle]
    network = build(stored["network"])
    assert network.own_layout == stored["layout"]  # A checksum of the weights' names and shapes.
    save_model(tmp_path, network, stored)
    model = find_model(tmp_path, "single")
    torch.testing.assert_close(model.network().state_dict(), network.state_dict(), rtol=0, atol=0)
    assert len(model.preprocessing().transforms) == 3


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "model.pt").touch()
    (tmp_path / "model.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="newer lesionkit"):
        find_model(tmp_path)
