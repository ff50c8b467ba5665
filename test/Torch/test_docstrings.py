"""Each public function, class and method has a summary line, and its arguments."""

import inspect
import re

import pytest

import fpq.torch

# PyTorch and Transformers call these, though no base class declares them.
HOOKS = {"Weight.fsdp_pre_all_gather", "Weight.fsdp_post_all_gather", "FpqConfig.get"}


def list_methods(cls):
    """Leaves out overrides, which the base class documents."""
    for name, member in vars(cls).items():
        function = getattr(member, "__func__", getattr(member, "fget", member))
        overrides = any(hasattr(base, name) for base in cls.__bases__)
        is_public = not name.startswith("_") and inspect.isfunction(function)
        if is_public and not overrides and function.__qualname__ not in HOOKS:
            yield function


def list_public():
    for module in (fpq, fpq.torch, fpq.torch.distributed):
        for name in module.__all__:
            value = getattr(module, name)
            if not inspect.ismodule(value):
                yield value
            if inspect.isclass(value):
                yield from list_methods(value)


@pytest.mark.parametrize("value", [*list_public()], ids=lambda v: v.__qualname__)
def test_has_a_summary_and_lists_its_arguments(value):
    summary, _, rest = inspect.cleandoc(value.__doc__ or "").partition("\n\n")
    assert summary.endswith(".") and "\n" not in summary
    # Users catch errors and warnings, and do not make them.
    if not (inspect.isclass(value) and issubclass(value, Exception)):
        parameters = inspect.signature(value).parameters.keys() - {"self", "cls"}
        section = rest.partition("Args:\n")[2].partition("\n\n")[0]
        assert set(re.findall(r"^    (\w+):", section, re.MULTILINE)) == parameters
