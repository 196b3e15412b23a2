"""Modules as users write them. Each trains as it does in plain torch, or is refused by name."""

import runpy
import textwrap

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import slotlab
from slotlab import StudyError
from slotlab.checking import checked_lines
from slotlab.studies.config.reading import read_study
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of
from slotlab.training.block import Block

NET = """\
import itertools, math, random
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, parametrize, prune
{top}

class Net(nn.Module):
    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.layer = nn.Linear(inputs, 4)
        self.readout = nn.Linear(4, outputs)
{init}

    def initial_state(self):
        return {state}

    def forward(self, state, x):
        h = self.layer(x).tanh()
{step}
        return state, self.readout(h)
"""
ONE, STACKED = "(torch.zeros(4),)", "(torch.zeros(2, 4),)"
GAIN = "self.gain = nn.Parameter(torch.rand(4))\n"


def net(init="", step="", state="()", top=""):
    init, step = (textwrap.indent(textwrap.dedent(text), " " * 8) for text in (init, step))
    return NET.format(init=init, step=step, state=state, top=textwrap.dedent(top))


POSITIVE = """
class Positive(nn.Module):
    def forward(self, weight):
        return F.softplus(weight)
"""
SURROGATE = """
class Spike(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return (x > 0).float()

    @staticmethod
    def backward(context, gradient):
        return gradient / (1 + context.saved_tensors[0].abs()) ** 2
"""
MERGING = """
class Adapted(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.extra = nn.Parameter(torch.zeros(4, 4))

    def forward(self, h):
        return F.linear(h, self.weight + self.extra if self.training else self.weight, self.bias)

    def train(self, mode=True):
        if mode != self.training:
            self.weight.data += -self.extra.data if mode else self.extra.data
        return super().train(mode)
"""

MATCHING = {
    "tied layers": net(
        "self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)\nself.b.weight = self.a.weight",
        "h = self.b(self.a(h).tanh())",
    ),
    "a transposed weight": net("", "h = self.layer(F.linear(h, self.layer.weight.T)).tanh()"),
    "one layer listed twice": net(
        "self.stack = nn.ModuleList([nn.Linear(4, 4)] * 2)",
        "for layer in self.stack:\n    h = h + layer(h).relu()",
    ),
    "ModuleDict and ParameterList": net(
        "self.parts = nn.ModuleDict({k: nn.Linear(4, 4) for k in 'ab'})\n"
        "self.gains = nn.ParameterList([torch.rand(4), torch.rand(4)])",
        "h = sum(part(h) * gain for part, gain in zip(self.parts.values(), self.gains))",
    ),
    "a parameter in a list": net(GAIN + "self.gains = [self.gain]", "h = h * self.gains[0]"),
    "a layer in a dict": net("self.by_name = {'in': self.layer}", "h = h * self.by_name['in'](x)"),
    "a parameter and a buffer in a closure": net(
        GAIN + "self.register_buffer('shift', torch.rand(4))\n"
        "gain, shift = self.gain, self.shift\nself.f = lambda h: torch.addcmul(shift, h, gain)",
        "h = self.f(h)",
    ),
    "a parametrisation": net(
        "parametrize.register_parametrization(self.layer, 'weight', Positive())", top=POSITIVE
    ),
    "weight_norm": net("parametrizations.weight_norm(self.layer)"),
    "a pruned layer": net("prune.random_unstructured(self.layer, 'weight', 0.5)"),
    "a random mask in a buffer": net(
        "self.register_buffer('mask', torch.rand(4) > 0.3, persistent=False)", "h = h * self.mask"
    ),
    "a permutation in an attribute": net("self.order = torch.randperm(4)", "h = h[self.order]"),
    "a frozen reservoir": net(
        "self.loop = nn.Linear(4, 4).requires_grad_(False)",
        "h = (h + self.loop(state[0])).tanh()\nstate = (h,)",
        ONE,
    ),
    "a weight that nothing reads": net("self.spare = nn.Linear(4, 4)"),
    "a hook that freezes": net("self.layer.weight.register_hook(torch.zeros_like)"),
    "hooks that clip": net(
        "for weight in self.parameters():\n    weight.register_hook(lambda g: g.clamp(-0.01, 0.01))"
    ),
    "a hook that masks": net(
        """
        self.register_buffer("cut", torch.rand(4, inputs) < 0.5)
        def mask(gradient):
            gradient = gradient.clone()
            gradient[self.cut] = 0
            return gradient
        self.layer.weight.register_hook(mask)
        """
    ),
    "a hook on an activation": net("", "if h.requires_grad:\n    h.register_hook(lambda g: -g)"),
    "forward hooks": net(
        "self.layer.register_forward_hook(lambda layer, given, out: 2 * out)\n"
        "self.readout.register_forward_pre_hook(lambda layer, given: given[0].abs())"
    ),
    "a backward hook": net(
        "self.readout.register_full_backward_hook(lambda layer, into, out: (into[0] / 2,))"
    ),
    "in-place activations": net(
        "self.more = nn.Sequential(nn.Linear(4, 4), nn.ELU(inplace=True))",
        "h = self.more(h).clone()\nh += 1\nh[:2] *= 2\nh.clamp_(max=1.5)",
    ),
    "the input changed in place": net("", "y = x.clone()\ny -= 0.5\nh = h + self.layer(y)"),
    "the state changed in place": net(
        "", "memory = state[0]\nmemory *= 0.5\nmemory += h\nh = memory + 0", ONE
    ),
    "masked assignment": net("", "h = h.clone()\nh[h < 0] = 0"),
    "masked scaling": net("", "h = h.clone()\nh[h < 0] *= 0.1"),
    "a masked copy": net(
        "", "new = state[0].clone()\nnew[h > 0] = h[h > 0].log()\nh, state = new, (new,)", ONE
    ),
    "a mask written into zeros": net(
        "", "on = torch.zeros(4)\non[h > 0] = 1.0\nh = h * on + h[h > -2].mean()"
    ),
    "nn.GRU of two layers": net(
        "self.rnn = nn.GRU(4, 4, num_layers=2)",
        "out, last = self.rnn(h[None], state[0])\nh, state = out[0], (last,)",
        STACKED,
    ),
    "nn.LSTM with a batch axis and a projection": net(
        "self.rnn = nn.LSTM(4, 6, proj_size=4, batch_first=True, bias=False)",
        "out, state = self.rnn(h.view(1, 1, 4), state)\nh = out.view(4)",
        "torch.zeros(1, 1, 4), torch.zeros(1, 1, 6)",
    ),
    "nn.RNN both ways, over a short past": net(
        "self.rnn = nn.RNN(4, 2, nonlinearity='relu', bidirectional=True)",
        "state = (torch.cat([state[0][1:], h[None]]),)\nh = self.rnn(state[0])[0].sum(0)",
        STACKED,
    ),
    "attention over a short past": net(
        "self.attention = nn.MultiheadAttention(4, 2)",
        "state = (torch.cat([state[0][1:], h[None]]),)\n"
        "h = self.attention(h[None], state[0], state[0])[0][0]",
        STACKED,
    ),
    "an embedding with a padding row": net(
        "self.table = nn.Embedding(inputs, 4, padding_idx=0)", "h = h + self.table(x.argmax())"
    ),
    "a surrogate gradient": net("", "h = Spike.apply(h)", top=SURROGATE),
    "no_grad and detach": net(
        "", "with torch.no_grad():\n    top = h.max()\nh = h - top + h.detach() * h.data"
    ),
    "a branch on the mode": net("", "h = h if self.training else h / 2"),
    "layers kept in evaluation mode, on torch": net(
        "self.more = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout()).eval()",
        "h = self.more(h[None])[0]",
    ),
    "a convolution, on torch": net(
        "self.conv = nn.Conv1d(1, 1, 3, padding=1)", "h = self.conv(h[None])[0].sin()"
    ),
}
QUICK = ("a parameter in a list", "a hook that masks", "masked scaling", "a branch on the mode")
QUICK += ("nn.GRU of two layers",)

REFUSED = {
    "a clamp that has yet to bite": (
        net("", "self.layer.weight.data.clamp_(-50, 50)"),
        r"line \d+ \(self.layer.weight.data.clamp_.*writes to self.layer.weight",
    ),
    "assigned data": (
        net(GAIN, "self.gain.data = self.gain.data.abs()"),
        r"line \d+ \(self.gain.data = .*writes to self.gain",
    ),
    "an activation's data, assigned by a clamp that has yet to bite": (
        net("", "h.data = h.data.clamp(-9, 9)"),
        r"line \d+ \(h.data = .*straight-through",
    ),
    "a layer chosen by the input": (
        net("self.all = nn.ModuleList([nn.Tanh()] * 8)", "h = self.all[x.argmax()](h)"),
        r"line \d+ \(h = self.all.*into a Python value",
    ),
    "a weight changed under no_grad": (
        net(GAIN, "with torch.no_grad():\n    self.gain.mul_(1)"),
        r"\(self.gain.mul_.*writes to self.gain",
    ),
    "an embedding with max_norm": (
        net("self.table = nn.Embedding(inputs, 4, max_norm=99)", "h = h + self.table(x.argmax())"),
        r"\(h = h \+ self.table.*writes to self.table.weight",
    ),
    "a running mean in a buffer": (
        net("self.register_buffer('mean', torch.zeros(4))", "self.mean = self.mean + h.detach()"),
        r"changes self.mean, at net.py, line \d+ \(self.mean = ",
    ),
    "batch normalisation": (
        net("self.norm = nn.BatchNorm1d(2)", "h = self.norm(h.view(2, 2)).flatten()"),
        r"\(h = self.norm.*writes to self.norm",
    ),
    "spectral_norm": (net("parametrizations.spectral_norm(self.layer)"), "writes to self.layer"),
    "a counter in a dict": (
        net("self.seen = {'steps': 0}", "self.seen['steps'] += 1"),
        r"changes self.seen\['steps'\], at net.py, line \d+ \(self.seen",
    ),
    "a global warm-up": (
        net("", "global STEPS\nSTEPS += 1\nh = h * (1 if STEPS < 10**6 else 2)", top="STEPS = 0"),
        r"changes STEPS, at net.py, line \d+ \(STEPS \+= 1",
    ),
    "a counter on the class": (
        net("Net.calls = 0", "Net.calls += 1"),
        r"changes Net.calls, at net.py, line",
    ),
    "a counter in a hook": (
        net("count = itertools.count(1)\nself.layer.bias.register_hook(lambda g: g / next(count))"),
        r"changes count in .*line \d+ \(self.layer.bias.register_hook",
    ),
    "an iterator": (
        net("self.signs = itertools.cycle([1, -1])", "h = h * next(self.signs)"),
        r"other results for the same state and input, at net.py, line \d+ \(h = h \* next",
    ),
    "dropout": (
        net("self.drop = nn.Dropout()", "h = self.drop(h)"),
        r"random numbers.*\(h = self.drop",
    ),
    "dropout between recurrent layers": (
        net("self.rnn = nn.GRU(4, 4, 2, dropout=0.1)", "h = self.rnn(h[None])[0][0]"),
        r"random numbers.*\(h = self.rnn",
    ),
    "noise in tests alone": (
        net("", "h = h if self.training else h + torch.randn(4)"),
        r"random numbers.*torch.randn",
    ),
    "a generator of its own": (
        net("self.rng = np.random.default_rng(0)", "h = h * (self.rng.random() > 1e-9)"),
        r"random numbers.*self.rng.random",
    ),
    "a mask that only a closure holds": (
        net("mask = torch.rand(4)\nself.f = lambda h: h * mask", "h = self.f(h)"),
        r"differs from seed to seed.*\(self.f = lambda",
    ),
    "a random choice of function": (
        net("self.f = random.choice([torch.tanh, torch.relu, torch.abs])", "h = self.f(h)"),
        "self.f differs from seed to seed",
    ),
    "a layer made outside": (
        net("self.more = SHARED", "h = self.more(h)", top="SHARED = nn.Linear(4, 4)"),
        "every seed would share self.more.weight",
    ),
    "weights tied by their data": (
        net("self.back = nn.Parameter(self.layer.weight.T)", "h = h + x @ self.back"),
        "shares its memory with self.",
    ),
    "a stale product of a weight": (
        net("self.twice = 2 * self.layer.bias", "h = h + self.twice"),
        "self.twice is computed from a parameter",
    ),
    "a learnt initial state": (
        net(GAIN, "h = h + state[0]\nstate = (h,)", "(self.gain,)"),
        r"initial_state\(\) depends on a parameter.*line",
    ),
    "a lazy layer": (net("self.more = nn.LazyLinear(4)", "h = self.more(h)"), "lazy layer"),
    "a large integer": (
        net("self.register_buffer('code', torch.tensor(2**24 + 1))", "h = h * (self.code > 0)"),
        "self.code holds an integer beyond",
    ),
    "a hook that reads a number": (
        net("self.layer.bias.register_hook(lambda g: g if g.norm() < 99 else 0 * g)"),
        r"register_hook.*Python value",
    ),
    "a post-accumulate hook": (
        net("self.layer.bias.register_post_accumulate_grad_hook(lambda w: None)"),
        "self.layer.bias has a post-accumulate hook, at net.py",
    ),
    "the length of a selection": (
        net("", "h = h / max(1, len(h[h > 0]))"),
        r"\(h = h / max.*depends on the data",
    ),
    "a count of distinct values": (
        net("", "h = h / h.detach().round().unique().numel()"),
        r"\(h = h / h.detach.*depends on the data",
    ),
    "indices from where": (
        net("", "h = h + h[torch.where(h > 0)[0]].sum()"),
        r"\(h = h \+ h.*depends on the data",
    ),
    # Only the comparison with plain torch finds these.
    "a product past float32's integers": (
        net("", "n = x.argmax() + 2**24\nh = h * (n + 1 - n)"),
        "when trained on lanes, its loss differs from plain torch's",
    ),
    "an alias given to a custom function": (
        net(GAIN + "self.gains = [self.gain]", "h = h * Spike.apply(self.gains[0])", top=SURROGATE),
        "self.gain differs from plain torch's.*def forward",
    ),
    "weights merged by eval()": (
        net("self.more = Adapted()", "h = self.more(h)", top=MERGING),
        r"when tested after eval\(\) on lanes, its loss differs from plain torch's",
    ),
}

WINDOW, UPDATES, SEEDS = 5, 6, [0, 11]
TRAINING = {"window": WINDOW, "epoch_steps": WINDOW, "max_epochs": UPDATES, "test_steps": 20}
TRAINING |= {"optimizer": "sgd", "learning_rate": 0.3, "momentum": 0.5, "weight_decay": 0.05}
STUDY = {"task": {"kind": "12ax"}, "model": {"kind": "net.py:Net"}, "training": TRAINING}


def mean_loss(module, state, sample):
    losses = []
    for symbol, response in zip(sample.symbol[:, 0], sample.response[:, 0], strict=True):
        state, logits = module(state, torch.eye(8)[int(symbol)])
        losses.append(F.cross_entropy(logits, torch.tensor(int(response))))
    return torch.stack(losses).mean(), tuple(part.detach() for part in state)


def plain_torch(trainer, seed):
    """The weights and the test loss, from a loop that has nothing of slotlab's but the symbols."""
    torch.manual_seed(seed)
    module, sampler = runpy.run_path("net.py")["Net"](8, 2), sampler_of(trainer.machine)
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    optimizer = torch.optim.SGD(weights, 0.3, momentum=0.5, weight_decay=0.05)
    start = trainer.curriculum.begin(np.array([seed]), sampler)
    stream = Stream(start["stream/counter"], start["stream/state"], start["seed"])
    state = module.initial_state()
    for _ in range(UPDATES):
        optimizer.zero_grad()
        loss, state = mean_loss(module, state, sampler.draw(stream, WINDOW))
        loss.backward()
        optimizer.step()
    test = sampler.draw(Stream.start(np.array([seed]), Purpose.TEST), 20)
    with torch.no_grad():
        loss, _ = mean_loss(module.eval(), module.initial_state(), test)
    return {k: w.detach() for k, w in module.named_parameters() if w.requires_grad}, loss


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    "name", [pytest.param(k, marks=[] if k in QUICK else pytest.mark.slow) for k in MATCHING]
)
def test_a_module_trains_as_in_plain_torch(write, finish, name):
    write("net.py", MATCHING[name])
    (condition,) = read_study(STUDY).conditions
    run = finish(Block(trainer := condition.trainer(), condition.backend(), SEEDS))
    (learners,) = run.learners.values()
    assert set(run.results["engine"]) == {"torch" if name.endswith("on torch") else "lanes"}
    for row, seed in enumerate(SEEDS):
        weights, loss = plain_torch(trainer, seed)
        for key, weight in weights.items():
            np.testing.assert_allclose(learners[f"weights/{key}"][row], weight, atol=2e-5)
        assert run.results["test_loss"][row] == pytest.approx(loss.item(), rel=1e-4)


@pytest.mark.parametrize("name", REFUSED)
def test_a_module_is_refused_by_name_before_anything_is_written(write, tmp_path, name):
    source, message = REFUSED[name]
    write("net.py", source)
    with pytest.raises(StudyError, match=message):
        slotlab.run(STUDY, seeds=2, local=True, quiet=True)
    assert not (tmp_path / "runs").exists()


def test_check_refuses_what_only_the_comparison_finds(write):
    source, message = REFUSED["a product past float32's integers"]
    write("net.py", source)
    with pytest.raises(StudyError, match=message):
        list(checked_lines("net.py", {"training.window": 5}))
    assert "agree" in [*checked_lines("net.py", {"training.engine": "torch"})][-1]


SLOTTED = """
from slotlab.models.gated_memory import GatedMemory

class Net(GatedMemory):
    pass
"""
STAGED = {"curriculum.stages": [{"task": {"max_pairs": 1, "memory_span": 3}, "epochs": 2}]}
NOISY = {"training.input_noise": 0.3, "training.state_noise": 0.3, "training.clip": 0.05}
CHAOTIC = net(
    "self.loop = nn.Linear(4, 4)\nnn.init.normal_(self.loop.weight, std=5)",
    "h = (h + self.loop(state[0])).sin()\nstate = (h,)",
    ONE,
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "changes"),
    [
        (SLOTTED, NOISY | {"growth.rule": "random", "growth.max_slots": 5}),
        (SLOTTED, STAGED | {"remedy.kind": "rehearsal", "model.heads": "separate"}),
        (SLOTTED, STAGED | {"remedy.kind": "pseudo-rehearsal"}),
        (SLOTTED, STAGED | {"remedy.kind": "progressive"}),
        (SLOTTED, STAGED | {"remedy.kind": "si", "training.optimizer": "quickprop"}),
        (SLOTTED, {"training.window": 1, "task.kind": "serial-recall"}),
        (SLOTTED, {"training.window": 300, "task.kind": "grammar"}),
        (CHAOTIC, {"training.window": 40}),
        (MATCHING["a hook that masks"], {"training.engine": "torch"}),
        (MATCHING["a masked copy"], {"training.engine": "torch"}),
        (MATCHING["nn.GRU of two layers"], {"training.engine": "torch"}),
        (MATCHING["a mask written into zeros"], {"task.kind": "four-tasks"}),
        (MATCHING["a parameter in a list"], {"task.kind": "two-numbers", "training.extra_rate": 0}),
    ],
    ids=range(13),
)
def test_the_comparison_accepts_a_sound_model_beside_other_features(write, source, changes):
    write("net.py", source)
    study = {"task": {"kind": "12ax"}, "model": {"kind": "net.py:Net"}}
    assert read_study(study, changes).conditions[0].backend()


def test_a_hook_is_never_dropped_where_it_cannot_run(write):
    write("net.py", net("", "if h.requires_grad:\n    h.register_hook(lambda g: g.clamp(-99, 99))"))
    with pytest.raises(StudyError, match=r"line \d+ \(h.register_hook"):
        read_study(STUDY, {"training.engine": "torch"}).conditions[0].backend()


def test_an_optimiser_that_counts_in_python_is_refused(write):
    warming = """
    class Warming:
        count = 0

        def initial(self, weight):
            return {}

        def step(self, gradient, state):
            self.count += 1
            return gradient * min(1, 1e6 / self.count), {}
    """
    write("warming.py", warming)
    study = {"task": {"kind": "12ax"}, "model": {"kind": "gru"}}
    with pytest.raises(StudyError, match=r"changes self.count.*line \d+ \(self.count \+= 1"):
        read_study(study, {"training.optimizer": "warming.py:Warming"})
