"""The elementwise primitives, as LLVM instructions on vectors of float32.

Each is built from correctly rounded operations and explicit fused multiply-adds, with no
fast-math flag, so its bits do not depend on the lane, the vector width or the instruction set.
NaN goes through them as it does in torch, so that a diverged learner cannot pass for a sound one.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

Vector = Any  # an llvmlite value, or a Python number that stands for one

LN2_HIGH = 355 / 512  # so few bits that its product with an exponent is exact
LN2_LOW = math.log(2) - LN2_HIGH
MANTISSA_BITS = 23
EXPONENT_BIAS = 127


class Arithmetic:
    def __init__(self, builder: ir.IRBuilder, lanes: int) -> None:
        self.builder = builder
        self.type = ir.VectorType(ir.FloatType(), lanes)
        self._integers = ir.VectorType(ir.IntType(32), lanes)

    def vector(self, x: Vector) -> Vector:
        if isinstance(x, int | float):
            return ir.Constant(self.type, [float(np.float32(x))] * self.type.count)
        return x

    def instruction(self, name: str, *operands: Vector) -> Vector:
        return getattr(self.builder, name)(*map(self.vector, operands))

    def intrinsic(self, name: str, *operands: Vector) -> Vector:
        signature = ir.FunctionType(self.type, [self.type] * len(operands))
        function = self.builder.module.declare_intrinsic(
            f"llvm.{name}.v{self.type.count}f32", fnty=signature
        )
        return self.builder.call(function, list(map(self.vector, operands)))

    def add(self, a: Vector, b: Vector) -> Vector:
        return self.instruction("fadd", a, b)

    def mul(self, a: Vector, b: Vector) -> Vector:
        return self.instruction("fmul", a, b)

    def div(self, a: Vector, b: Vector) -> Vector:
        return self.instruction("fdiv", a, b)

    def fma(self, a: Vector, b: Vector, c: Vector) -> Vector:
        return self.intrinsic("fma", a, b, c)

    def pick(self, a: Vector, relation: str, b: Vector, yes: Vector, no: Vector) -> Vector:
        """`yes if a <relation> b else no`, where only `!=` holds of NaN."""
        compare = self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered
        holds = compare(relation, self.vector(a), self.vector(b))
        return self.builder.select(holds, self.vector(yes), self.vector(no))

    def extreme(self, a: Vector, relation: str, b: Vector) -> Vector:
        return self.pick(a, "!=", a, a, self.pick(a, relation, b, a, b))

    def exp(self, x: Vector) -> Vector:
        """Exactly 0 below -87.7, and infinite above 88.37."""
        scale, excess = self._exp_parts(self._clamp(x, -88.0, 89.0))
        return self.mul(scale, self.add(excess, 1.0))

    def expm1(self, x: Vector) -> Vector:
        return self.pick(x, ">", 88.3, math.inf, self._expm1(self._clamp(x, -88.0, 88.3)))

    def sigmoid(self, x: Vector) -> Vector:
        """Uses exp, not tanh: a floor at 1e-7 would be a false gradient for Adam to amplify."""
        return self.div(1.0, self.add(self.exp(self.builder.fneg(x)), 1.0))

    def tanh(self, x: Vector) -> Vector:
        grown = self._expm1(self._clamp(self.add(x, x), -20.0, 20.0))
        return self.div(grown, self.add(grown, 2.0))

    def log(self, x: Vector) -> Vector:
        """With x = 2^n m and m within √2 of 1, log x = n log 2 + 2 atanh((m - 1) / (m + 1))."""
        b = self.builder
        bits = b.bitcast(x, self._integers)
        root_half = self._integer(int(np.float32(math.sqrt(0.5)).view(np.int32)))
        power = b.ashr(b.sub(bits, root_half), self._integer(MANTISSA_BITS))
        m = b.bitcast(b.sub(bits, b.shl(power, self._integer(MANTISSA_BITS))), self.type)
        s = self.div(self.add(m, -1.0), self.add(m, 1.0))
        series = self._polynomial(self.mul(s, s), [2 / k for k in (1, 3, 5, 7, 9)])
        finite = self.fma(b.sitofp(power, self.type), math.log(2), self.mul(s, series))
        outside = self.pick(x, "==", 0.0, -math.inf, math.nan)
        return self.pick(x, ">", 0.0, self.pick(x, "<", math.inf, finite, x), outside)

    def log1p(self, x: Vector) -> Vector:
        """Scales log(1 + x) by the share of x that survived the addition."""
        total = self.add(x, 1.0)
        kept = self.add(total, -1.0)
        share = self.pick(x, "==", kept, 1.0, self.div(x, kept))
        return self.pick(kept, "==", 0.0, x, self.mul(self.log(total), share))

    def erf(self, x: Vector) -> Vector:
        """Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7."""
        t = self.div(1.0, self.fma(self.intrinsic("fabs", x), 0.3275911, 1.0))
        terms = [0.0, -0.254829592, 0.284496736, -1.421413741, 1.453152027, -1.061405429]
        bell = self.exp(self.builder.fneg(self.mul(x, x)))
        return self.intrinsic("copysign", self.fma(self._polynomial(t, terms), bell, 1.0), x)

    def _expm1(self, x: Vector) -> Vector:
        scale, excess = self._exp_parts(x)
        return self.fma(scale, excess, self.add(scale, -1.0))

    def _exp_parts(self, x: Vector) -> tuple[Vector, Vector]:
        """With x = n log 2 + r and r small, gives 2^n and exp(r) - 1."""
        b = self.builder
        # Adding this rounds to a whole number, and leaves 2^n's exponent field in the low bits.
        rounder = 1.5 * 2**MANTISSA_BITS + EXPONENT_BIAS
        rounded = self.fma(x, 1 / math.log(2), rounder)
        n = self.add(rounded, -rounder)
        r = self.fma(n, -LN2_LOW, self.fma(n, -LN2_HIGH, x))
        series = self._polynomial(r, [1 / math.factorial(k) for k in range(2, 8)])
        scale = b.shl(b.bitcast(rounded, self._integers), self._integer(MANTISSA_BITS))
        return b.bitcast(scale, self.type), self.fma(self.mul(r, r), series, r)

    def _clamp(self, x: Vector, low: float, high: float) -> Vector:
        x = self.pick(x, "<", low, low, x)
        return self.pick(x, ">", high, high, x)

    def _polynomial(self, x: Vector, terms: Sequence[float]) -> Vector:
        """Horner's rule. `terms` are the coefficients, lowest power first."""
        result: Vector = terms[-1]
        for term in reversed(terms[:-1]):
            result = self.fma(result, x, term)
        return result

    def _integer(self, value: int) -> Vector:
        return ir.Constant(self._integers, [value] * self._integers.count)


def _intrinsic(name: str) -> Callable[..., Vector]:
    return lambda on, x: on.intrinsic(name, x)


def _comparison(relation: str) -> Callable[..., Vector]:
    return lambda on, a, b: on.pick(a, relation, b, 1.0, 0.0)


PRIMITIVES: dict[str, Callable[..., Vector]] = {
    "copy": lambda on, x: x,
    "add": Arithmetic.add,
    "sub": lambda on, a, b: on.instruction("fsub", a, b),
    "mul": Arithmetic.mul,
    "div": Arithmetic.div,
    "neg": lambda on, x: on.instruction("fneg", x),
    "abs": _intrinsic("fabs"),
    "sqrt": _intrinsic("sqrt"),
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "trunc": _intrinsic("trunc"),
    "round": _intrinsic("roundeven"),
    "exp": Arithmetic.exp,
    "expm1": Arithmetic.expm1,
    "log": Arithmetic.log,
    "log1p": Arithmetic.log1p,
    "erf": Arithmetic.erf,
    "sigmoid": Arithmetic.sigmoid,
    "tanh": Arithmetic.tanh,
    "maximum": lambda on, a, b: on.extreme(a, ">", b),
    "minimum": lambda on, a, b: on.extreme(a, "<", b),
    "where": lambda on, condition, yes, no: on.pick(condition, "!=", 0.0, yes, no),
    "not": lambda on, x: on.pick(x, "==", 0.0, 1.0, 0.0),
    "eq": _comparison("=="),
    "ne": _comparison("!="),
    "lt": _comparison("<"),
    "le": _comparison("<="),
    "gt": _comparison(">"),
    "ge": _comparison(">="),
}
