"""Checks matmuls against exact arithmetic on the oracle's operands."""

import numpy as np

import oracle
from harness import DTYPES, Module, assert_product, element_type
from targets import TARGETS


class Products:
    """Collects matmuls in one module, and checks them all."""

    def __init__(self, weights, activations, seed=0):
        self.weights = oracle.SCHEMES.get(weights)
        self.activations = oracle.SCHEMES.get(activations)
        self.rng = np.random.default_rng(seed)
        self.module, self.operands, self.dtypes = Module(), [], []

    def add(self, a, w, c, dynamic=True, constant=True):
        lhs = self.module.operand(a, self.activations, dynamic)
        rhs = self.module.operand(w, self.weights, dynamic, constant)
        self.module.matmul(lhs, rhs, c, dynamic)
        self.dtypes.append(element_type(a))
        self.operands.append(
            (
                oracle.round_trip(a, self.activations),
                oracle.round_trip(w, self.weights),
                c,
            )
        )

    def add_random(self, m, n, k, batch=(), batched=False, dtype="f32", **how):
        shapes = (*batch, m, k), (*batch * batched, n, k), (*batch, m, n)
        arrays = (self.rng.standard_normal(s).astype(DTYPES[dtype]) for s in shapes)
        self.add(*arrays, **how)

    def check(self, target, folder):
        target = TARGETS[target] if isinstance(target, str) else target
        results = target.run(self.module, folder)
        for actual, (a, w, c), dtype in zip(
            results, self.operands, self.dtypes, strict=True
        ):
            slack = target.slack(self.weights, self.activations, dtype, *a.shape[-2:])
            assert_product(actual, a, w, c, slack)
        return results
