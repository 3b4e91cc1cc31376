"""A case as the script that a BrainPy user would write. The target runs it, and repro.py is it.

A script defines `given`, the caller's arguments by name, and `run(build())`, the result in lists.
"""

from parityfuzz.cases.runner import Map, Monitor, Simulation

IMPORTS = "import brainpy as bp\nimport brainpy.math as bm\nimport jax\nimport numpy as np\n"

_MAP = """
given = dict({name}={arguments})


def build():
    return bp.running.{function}


def run(function):
    result = function(task, given[{name!r}], {parallel}{options})
    return {result}
"""
_AS_LISTS = "jax.tree.map(lambda x: np.asarray(x).tolist(), result, is_leaf=is_array)"
_IS_ARRAY = "is_array = lambda x: isinstance(x, bm.Array)\n"
_ARRAY_MAKERS = {"numpy": "np.array", "jax": "jax.numpy.array", "brainpy": "bm.array"}


def map_script(call: Map) -> str:
    """It expects the function `task`."""

    def holding(a: object, b: object) -> str:
        forms = {"list": "[{a}, {b}]", "tuple": "({a}, {b})", "dict": "{{'b': {b}, 'a': {a}}}"}
        return forms[call.container].format(a=a, b=b)

    if call.function.startswith("process_pool"):  # these take a row for each task
        name, arguments = "all_params", f"[{', '.join(holding(*row) for row in call.rows())}]"
    else:
        columns = [repr([row[i] for row in call.rows()]) for i in (0, 1)]
        if call.on_jax:
            columns = [f"{_ARRAY_MAKERS[call.arrays]}({column})" for column in columns]
        name, arguments = "arguments", holding(*columns)
    return _IS_ARRAY * call.on_jax + _MAP.format(
        name=name,
        arguments=arguments,
        function=call.function,
        parallel=call.parallel,
        options=", clear_buffer=True" * call.clear_buffer,
        result=_AS_LISTS if call.on_jax else "result",
    )


_SYSTEM = """
class Cells(bp.DynamicalSystem):
    def __init__(self, start):
        super().__init__({mode})
        self.V = bm.Variable(bm.array(start){axis})
        self.drive = bm.Variable(bm.zeros_like(start){axis})

    def update(self, x=0.0):
        self.V.value = self.V + bp.share["dt"] * (1 + self.drive + x){step_nested}


model = Cells(np.array({start}))
"""
_INTEGRATOR = """
def slopes(V, W, t, base=1.0, drive=0.0):
    return base + drive + 0 * V, V


model = bp.odeint(slopes, method="euler")
"""
_RUNS = """given = dict(
{given})


def build():
    return bp.{runner}(model, {options}, progress_bar=False)


def run(runner):
    results = []
    for arguments in [{runs}]:
        runner.run(**arguments)
        results.append({{key: np.asarray(runner.mon[key]).tolist() for key in runner.mon.keys()}})
    return results
"""


def simulation_script(call: Simulation) -> str:
    given = {"monitors": _monitors(call)}
    if call.jit is not True:
        given["jit"] = repr(call.jit)
    runs = [{"duration": repr(call.duration(steps))} for steps in call.runs]
    options = {"dt": repr(call.dt)}
    model = (_system if call.runner == "DSRunner" else _integrator)(call, given, options, runs)
    constructor = ("monitors", "jit", "inputs", "inits")
    options |= {name: f"given[{name!r}]" for name in constructor if name in given}
    return model + _RUNS.format(
        given="".join(f"    {name}={value},\n" for name, value in given.items()),
        runner=call.runner,
        options=_keywords(options),
        runs=", ".join(f"dict({_keywords(run)})" for run in runs),
    )


def _keywords(arguments: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in arguments.items())


def _ramps(call: Simulation) -> list[str]:
    """The drive of each run, step by step."""
    ends = [sum(call.runs[: i + 1]) for i in range(len(call.runs))]
    starts = [0, *ends]
    return [f"np.arange({a + 1}.0, {b + 1}.0)" for a, b in zip(starts, ends, strict=False)]


def _system(
    call: Simulation, given: dict[str, str], options: dict[str, str], runs: list[dict[str, str]]
) -> str:
    ramp = [i + 1.0 for i in range(sum(call.runs))]
    if source := {
        "constant": "2.0, 'fix'",
        "array": f"np.array({ramp}), 'iter'",
        "list": f"{ramp}, 'iter'",
        "function": "lambda: bp.share['i'] + 1.0, 'func'",
    }.get(call.drive):
        given["inputs"] = f"[('drive', {source}, '=')]"
    if call.drive == "data":
        for position, data in enumerate(_ramps(call)):
            batched = f"np.tile({data}[:, None], ({call.batch}, 1, 1))"
            given[f"data{position}"] = batched if call.batch else data
            runs[position] = {"inputs": f"given['data{position}']"}
    if call.t0:
        options["t0"] = repr(call.t0)
    if call.memory_efficient:
        options["memory_efficient"] = "True"
    nested = any(monitor.path.startswith("sub.") for monitor in call.monitors)
    script = _SYSTEM.format(
        mode="mode=bm.batching_mode" if call.batch else "",
        axis=", batch_axis=0" if call.batch else "",
        step_nested='\n        if hasattr(self, "sub"):\n            self.sub.update()' * nested,
        start=call.start(),
    )
    return script + f"model.sub = Cells(np.array({call.start()}) + 20)\n" * nested


def _integrator(
    call: Simulation, given: dict[str, str], options: dict[str, str], runs: list[dict[str, str]]
) -> str:
    given["inits"] = f"{{'V': np.array({call.start()}), 'W': np.array({call.start()}) + 20}}"
    if call.early_args:
        options["args"] = "{'base': 1.0}"
    if call.early_args or call.drive == "constant":
        given["args"] = "{'drive': 2.0}" if call.drive == "constant" else "{}"
        for run in runs:
            run["args"] = "given['args']"
    if call.drive == "array":
        for position, data in enumerate(_ramps(call)):
            given[f"dyn_args{position}"] = f"{{'drive': {data}}}"
            runs[position]["dyn_args"] = f"given['dyn_args{position}']"
    if call.t0:
        runs[0]["start_t"] = repr(call.t0)
    return _INTEGRATOR


def _monitors(call: Simulation) -> str:
    items = [_monitor(monitor) for monitor in call.monitors]
    if not call.monitor_dict:
        return f"[{', '.join(items)}]"
    return f"{{{', '.join(f'{call.key(i)!r}: {item}' for i, item in enumerate(items))}}}"


def _monitor(monitor: Monitor) -> str:
    if monitor.spelling == "function":
        return f"lambda: model.{monitor.path}.value"
    subject = f"model.{monitor.path}" if monitor.spelling == "variable" else repr(monitor.path)
    if monitor.index is not None:
        index = monitor.index if isinstance(monitor.index, int) else list(monitor.index)
        return f"({subject}, {index})"
    return f"({subject},)" if monitor.spelling == "1-tuple" else subject
