"""Any architecture of transformers and timm, built small by general rules."""

import pytest
import transformers

from tenon.errors import OptionError
from tenon.suite.catalogue import Architecture
from tenon.suite.export import architectures
from tenon.suite.export.shrinking import shrink
from tenon.suite.samples import NOT_BUILT, Unsupported
from tenon.suite.subjects import Published, select

pytestmark = pytest.mark.filterwarnings("ignore")


def sources(name, is_full=False):
    return [each.source for each in select([name], ["export"], is_full)]


def test_only_a_pattern_that_names_the_library_selects_its_architectures():
    assert Architecture("transformers", "mixtral") in sources("transformers/*")
    assert Architecture("timm", "resnet") in sources("timm/*")
    assert not any(isinstance(each, Architecture) for each in sources("*") + sources("t*"))


def test_a_published_model_keeps_the_name_that_it_shares_with_its_family():
    assert sources("timm/inception_v3") == [Published("timm", "inception_v3")]
    assert sources("timm/family/inception_v3") == [Architecture("timm", "inception_v3")]


def test_an_architecture_has_no_full_size():
    with pytest.raises(OptionError, match="leave out --full"):
        sources("transformers/llama", is_full=True)


def test_one_layer_of_each_kind_is_kept():
    config = transformers.Gemma2Config()
    shrink(config, narrows=True, crops=True)
    assert config.layer_types == ["sliding_attention", "full_attention"]
    assert (config.num_hidden_layers, config.num_attention_heads) == (2, 4)


def test_a_vision_language_model_gets_a_token_for_each_patch():
    network = architectures.build(Architecture("transformers", "llava"))
    given = network.signature.inputs(2)
    assert given["pixel_values"].shape == (2, 3, 56, 56)
    assert (given["input_ids"] == network.model.config.image_token_id).sum(1).tolist() == [16, 16]


def test_repeated_blocks_are_dropped():
    assert len(architectures.build(Architecture("timm", "deit")).model.blocks) == 1


def test_a_model_that_cannot_be_built_is_not_a_failure_of_tenon():
    with pytest.raises(Unsupported, match=NOT_BUILT):
        architectures.build(Architecture("transformers", "timm_backbone"))
