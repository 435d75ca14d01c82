"""What changes a program is traced again, even under the same code version."""

import pytest

# Each shows VALUE, which reaches its trace in another way.
WAYS = {
    "a closure": """
        def make(rate):
            return jax.jit(lambda x: scaled(x, rate))
        show(make(VALUE)(X))""",
    "a default": "show(jax.jit(lambda x, rate=VALUE: scaled(x, rate))(X))",
    "a partial": "show(jax.jit(functools.partial(scaled, by=VALUE))(X))",
    "an array in a closure": """
        def make(table):
            return jax.jit(lambda x: scaled(x, table[999]))
        show(make(jnp.asarray(np.where(np.arange(2000) == 999, VALUE, 0)))(X))""",
    "a global": "show(jax.jit(lambda x: scaled(x, VALUE))(X))",
    "a global by its name": "show(jax.jit(lambda x: scaled(x, globals()['VALUE']))(X))",
    "a class attribute": """
        class Model:
            def __call__(self, x):
                return scaled(x, self.rate)
        Model.rate = VALUE
        show(jax.jit(Model())(X))""",
    "a slot of a config": """
        class Config:
            __slots__ = ("rate",)
        config = Config()
        config.rate = VALUE
        show(jax.jit(lambda x: scaled(x, config.rate))(X))""",
    "a global that changes between two traces": """
        rate, helper = 1, lambda x: scaled(x, rate)
        jax.jit(lambda x: helper(x) + 1)(X)
        rate = int(sys.argv[1])
        show(jax.jit(lambda x: helper(x))(X))""",
    "a variable": "show(jax.jit(lambda x: scaled(x, int(os.getenv('VALUE'))))(X))",
    "the command line": """
        import argparse
        def f(x):
            parser = argparse.ArgumentParser()
            parser.add_argument("rate", type=int)
            return scaled(x, parser.parse_args().rate)
        show(jax.jit(f)(X))""",
    "a file": """
        import pathlib
        print(VALUE, file=open("rate", "w"), flush=True)
        path = pathlib.Path("rate")
        show(jax.jit(lambda x: scaled(x, int(path.read_text())))(X))""",
    "a file that NumPy reads": """
        np.savetxt("rate", [VALUE])
        show(jax.jit(lambda x: scaled(x, np.loadtxt("rate")))(X))""",
    "a constant in another file": """
        open("other.py", "w").write(f"RATE = {VALUE}")
        import other
        show(jax.jit(lambda x: scaled(x, getattr(other, "RATE")))(X))""",
    "a helper that the trace imports": """
        open("other.py", "w").write(f"def rate(): return {VALUE}")
        def f(x):
            from other import rate
            return scaled(x, rate())
        show(jax.jit(f)(X))""",
    "a module that a closure holds": """
        def main():
            open("other.py", "w").close()
            import other
            other.rate = VALUE
            show(jax.jit(lambda x: scaled(x, other.rate))(X))
        main()""",
    "an lru_cache": """
        @functools.lru_cache
        def rate(name):
            return int(os.environ[name])
        rate("VALUE")
        show(jax.jit(lambda x: scaled(x, rate("VALUE")))(X))""",
    "a cache without a bound": """
        rate = functools.cache(lambda: int(os.environ["VALUE"]))
        rate()
        show(jax.jit(lambda x: scaled(x, rate()))(X))""",
    "an inner jit that was traced under grad": """
        inner = jax.jit(lambda x: x * int(os.environ["VALUE"]))
        jax.grad(inner)(X)
        show(jax.jit(lambda x: scaled(inner(x), 1))(X))""",
    "an inner jit that another function has traced": """
        inner = jax.jit(lambda x: x * int(os.environ["VALUE"]))
        jax.jit(lambda x: inner(x) + 1)(X)
        show(jax.jit(lambda x: scaled(inner(x), 1))(X))""",
    "an inner jit that was traced with an older value": """
        rate, inner = int(sys.argv[1]), jax.jit(lambda x: x * rate)
        jax.jit(lambda x: inner(x) + 1)(X)
        rate = 7
        show(jax.jit(lambda x: scaled(inner(x), 1))(X))""",
    "a monkeypatch": """
        if VALUE == 3:
            jnp.add = lambda a, b: a + b + 1
        show(jax.jit(lambda x: scaled(jnp.add(x, x), 1))(X))""",
    "a monkeypatch inside JAX": """
        if VALUE == 3:
            jax._src.lax.lax.abs = lambda x: 1.5 * x
        show(jax.jit(lambda x: scaled(jnp.abs(x), 2))(X))""",
    "a custom_vjp rule": """
        same = jax.custom_vjp(lambda x: x)
        same.defvjp(lambda x: (x, None), functools.partial(lambda by, _, g: (g * by,), VALUE))
        show(jax.jit(jax.grad(lambda x: scaled(same(x), 1)))(X))""",
    "a singledispatch registration": """
        rate = functools.singledispatch(lambda kind: 2)
        if VALUE == 3:
            rate.register(str, lambda kind: 3)
        show(jax.jit(lambda x: scaled(x, rate("")))(X))""",
    "a context of JAX's": """
        f = jax.jit(lambda x: scaled(x, 2 + (jax.config.jax_numpy_rank_promotion == "warn")))
        with jax.numpy_rank_promotion("warn" if VALUE == 3 else "allow"):
            show(f(X))""",
    "a static 1.0 for 1": """
        f = jax.jit(lambda x, one: scaled(x, 2 + isinstance(one, float)), static_argnums=1)
        show(f(X, 1.0 if VALUE == 3 else 1))""",
    "a static argument behind an equal repr": """
        class Rate:
            __repr__ = lambda self: "a rate"
        rate = Rate()
        rate.by = VALUE
        show(jax.jit(lambda x, rate: scaled(x, rate.by), static_argnames="rate")(X, rate=rate))""",
    "one marker for another": """
        A, B = object(), object()
        f = jax.jit(lambda x, mode: scaled(x, 2 + (mode is B)), static_argnums=1)
        show(f(X, B if VALUE == 3 else A))""",
    "a tree's auxiliary data": """
        import dataclasses
        @jax.tree_util.register_dataclass
        @dataclasses.dataclass
        class State:
            x: float
            rate: int = dataclasses.field(metadata={"static": True})
        show(jax.jit(lambda state: scaled(state.x, state.rate))(State(X, VALUE)))""",
    "a shard_map": """
        with jax.set_mesh(jax.make_mesh((2,), ("d",))):
            total = jax.shard_map(lambda x: jax.lax.psum(scaled(x, VALUE), "d"), out_specs=jax.P())
            show(np.asarray(jax.jit(total)(jax.device_put(np.full(2, 0.5), jax.P("d"))))[0])""",
    "a weak type": """
        show(jax.jit(lambda x: scaled(x, 2 + x.weak_type))(1.0 if VALUE == 3 else X))""",
    "the order of the devices": """
        mesh = jax.sharding.Mesh(np.array(jax.devices()[:: 1 if VALUE == 2 else -1]), "d")
        x = jax.device_put(np.array([1.0, 1.5]), jax.NamedSharding(mesh, jax.P("d")))
        shards = jax.jit(lambda x: scaled(x, 2))(x).addressable_shards
        show(next(it.data[0] for it in shards if it.device.id == 0))""",
}
# For each, words of the reason.
NEVER = {
    "`calls`": """
        calls = 0
        def f(x):
            global calls
            calls += 1
            return scaled(x, 2)
        jax.jit(f)(X)
        show(2 * calls)""",
    "its trace changes what `f` holds": """
        def make(calls):
            def f(x):
                calls.append(1)
                return scaled(x, 2)
            return f
        jax.jit(make(calls := []))(X)
        show(2 * len(calls))""",
    "the class `__main__.Model`": """
        class Model:
            def step(self, x):
                Model.built = 2
                return scaled(x, 2)
        jax.jit(Model().step)(X)
        show(Model.built)""",
    "np.random": """
        np.random.seed(0)
        show(jax.jit(lambda x: scaled(x, 2 + np.random.rand()))(X))""",
    "it writes to `log`": """
        show(jax.jit(lambda x: open("log", "w").close() or scaled(x, 2))(X))""",
    "`state.lock` is a lock": """
        import threading, types
        state = types.SimpleNamespace(lock=threading.Lock())
        show(jax.jit(lambda x: scaled(x, 2 + state.lock.locked()))(X))""",
    "it has a host callback": """
        jax.jit(lambda x: jax.debug.callback(show, scaled(x, 2)))(X)
        jax.effects_barrier()""",
    "cannot be stored": """
        show(jax.jit(lambda x: jax.tree_util.Partial(lambda y: y, scaled(x, 2)))(X)())""",
    "a copy is not equal": """
        class Tag:
            pass
        class Box:
            pass
        jax.tree_util.register_pytree_node(Box, lambda box: ([box.x], Tag()), lambda _, xs: xs[0])
        def f(x):
            (box := Box()).x = scaled(x, 2)
            return box
        show(jax.jit(f)(X))""",
    "two traces gave different programs": """
        show(jax.jit(lambda x: scaled(x, 2) + os.getpid() * 1e-20)(X))""",
    "its program has an effect": """
        def f():
            ref[...] = scaled(ref[...], 2)
        ref = jax.new_ref(jnp.float32(1))
        jax.jit(f)()
        show(ref[...])""",
}


@pytest.mark.parametrize("half", [0, 1])
def test_a_value_that_has_changed_is_traced_again(runs, half):
    for way, source in list(WAYS.items())[half::2]:
        script = runs.script(source)

        assert script.remembered(2) == ["2"], way
        assert script(3)[-2:] == ["traced", "3"], way


def test_what_a_skip_would_lose_or_cannot_check_is_always_traced(runs):
    for reason, source in NEVER.items():
        script = runs.script(source)

        assert [script() for _ in range(3)] == [["traced", "2"]] * 3, reason
        ((fate, given),) = script.traces()
        assert fate == "traced" and reason in given


def test_one_function_that_cannot_be_remembered_does_not_hold_back_the_next(runs):
    script = runs.script("""
        numbers = (n for n in range(9))
        jax.jit(lambda x: x + next(numbers))(X)
        show(jax.jit(lambda x: scaled(x, 2))(X))""")

    assert script.remembered() == ["2"]


def test_what_listeners_and_log_handlers_do_is_no_effect_of_a_trace(runs):
    script = runs.script("""
        import logging
        heard = []
        class Handler(logging.Handler):
            def emit(self, record):
                heard.append(record.created)
        logging.root.addHandler(Handler())
        jax.monitoring.register_event_duration_secs_listener(lambda *it, **_: heard.append(it))
        show(jax.jit(lambda x: logging.warning("lost") or scaled(x, 2))(X))""")

    assert script.remembered() == ["2"]


@pytest.mark.parametrize("held", ["as a global", "as a static argument"])
def test_why_names_what_differs_in_every_run_and_it_can_be_ignored(runs, held):
    parameters = "x" if held == "as a global" else "x, config"
    script = runs.script(f"""
        import dataclasses, uuid
        @dataclasses.dataclass(frozen=True)
        class Config:
            rate: int
            run_id: str
        config, x = Config(VALUE, uuid.uuid4().hex), X
        def f({parameters}):
            return scaled(x, config.rate)
        show(jax.jit(f, static_argnums={parameters.count(",") * (1,)})({parameters}))""")

    assert [script() for _ in range(3)] == [["traced", "2"]] * 3

    assert "`config.run_id` differs in every run" in runs.node.cli("why", "--job", script.job).text
    assert script.remembered(TPUCACHE_IGNORE="other, config.run_id") == ["2"]
    assert script(3, TPUCACHE_IGNORE="other, config.run_id") == ["traced", "3"]
