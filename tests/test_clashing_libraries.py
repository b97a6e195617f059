"""Libraries that import each other and no longer fit, as tiny packages from a local index."""

from .support.owners import install
from .support.releases import publish

LAZY = """
import importlib, types, sys
utils = sys.modules["transformers.utils"] = types.SimpleNamespace(is_torch_available=lambda: {})
PreTrainedModel = 1
__dir__ = lambda: ["Trainer"]
def __getattr__(name):
    if name != "Trainer":
        raise AttributeError(name)
    return importlib.import_module("peft")
"""


def test_check_names_both_sides_of_a_clash_and_plain_fix_cures_it(env, index):
    publish(index, "transformers", {"4.0": LAZY.format(1), "4.1": LAZY.format(1) + "Cache = 1"})
    publish(index, "peft", {"0.17": "from transformers import Cache\nget_peft_model = 1"})
    install(env, index, "transformers==4.0", "peft")
    found = env.with_torch().run("probe", "libraries").finding("library-incompatible")
    assert found["summary"] == "peft 0.17 does not work with transformers 4.0"
    assert found["fixes"][0]["command"].startswith(f"tritondoctor fix -- {env.python} -c ")
    assert env.run("fix", "--yes", "--library", "peft").status == 0
    assert next(env.site.glob("transformers-*")).name == "transformers-4.1.dist-info"
    assert env.run("probe", "libraries").statuses("libraries") == ["passed"] * 2


def test_check_sees_that_transformers_has_turned_torch_off(env, index):
    publish(index, "transformers", {"5.0": LAZY.format(False)})
    install(env, index, "transformers")
    found = env.with_torch().run("probe", "libraries").finding("library-incompatible")
    assert found["summary"].startswith("transformers 5.0 has turned torch")
